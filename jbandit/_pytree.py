"""Compiling functions of pytrees that mix numbers with other things."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeVar

import equinox as eqx
import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

_SHOWN_VALUES = 100


class Module(eqx.Module):
    """An Equinox module with ordinary bound methods, which `jax.jit(policy.update)` can hash."""

    __getattribute__ = object.__getattribute__

    def __repr__(self) -> str:
        """With the values of short arrays, where Equinox would give their shapes."""
        shown = {x.name: getattr(self, x.name) for x in dataclasses.fields(self)}
        fields = (f"{name}={_shown(x)}" for name, x in shown.items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(fields)})"

    def __check_init__(self) -> None:
        """A 1 in a float field is a 1.0, and not a constant to compile in."""
        for name, field in self.__dataclass_fields__.items():
            if field.type in (float, "float") and type(vars(self).get(name)) is int:
                vars(self)[name] = float(vars(self)[name])


def _shown(value: Any) -> str:
    is_concrete = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    if is_concrete and value.size <= _SHOWN_VALUES:
        return repr(as_written(as_numpy(value)))
    return repr(value) if isinstance(value, Module) else eqx.tree_pformat(value)


class Skeleton(NamedTuple):
    """The hashable part of a pytree: everything but its arrays and Python floats."""

    structure: Any
    constants: tuple[Any, ...]  # None stands where an array was

    def fill(self, arrays: list[Any]) -> Any:
        remaining = iter(arrays)
        leaves = [next(remaining) if leaf is None else leaf for leaf in self.constants]
        return jax.tree.unflatten(self.structure, leaves)


@functools.cache
def _is_passed(kind: type) -> bool:
    return issubclass(kind, jax.Array | jax.core.Tracer | np.ndarray | np.inexact | float)


def split(tree: Any) -> tuple[Skeleton, list[Any]]:
    """Separate what is compiled in (integers, strings, functions) from what is passed in."""
    leaves, structure = jax.tree.flatten(tree)
    passed = list(map(_is_passed, map(type, leaves)))
    constants = tuple(None if flag else leaf for leaf, flag in zip(leaves, passed, strict=True))
    arrays = [leaf for leaf, flag in zip(leaves, passed, strict=True) if flag]
    return Skeleton(structure, constants), arrays


def jit(function: Callable[P, T]) -> Callable[P, T]:
    """`jax.jit` that traces the arrays and floats among the arguments and fixes the rest."""

    def flat(skeleton: Skeleton, arrays: list[Any]) -> T:
        args, kwargs = skeleton.fill(arrays)
        return function(*args, **kwargs)

    flat.__name__ = function.__name__
    compiled = jax.jit(flat, static_argnums=0)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return compiled(*split((args, kwargs)))

    return call


def replace(module: T, kind: type[T] | None = None, /, **changes: Any) -> T:
    """A copy of a module with some fields or its type changed, without its constructor's checks."""
    copy = object.__new__(kind or type(module))
    vars(copy).update(vars(module), **changes)
    return copy


def held(tree: T) -> T:
    """`tree` as a constant under differentiation."""
    return jax.tree.map(
        lambda x: jax.lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x, tree
    )


def refuse_gradient(tree: T, message: str) -> T:
    """`tree` itself, but differentiating through it raises a ValueError."""

    @jax.custom_jvp
    def identity(x: jax.Array) -> jax.Array:
        return x

    @identity.defjvp
    def _(primals: Any, tangents: Any) -> NoReturn:
        raise ValueError(message)

    return jax.tree.map(lambda x: identity(x) if isinstance(x, jax.core.Tracer) else x, tree)


def as_numpy(array: Any) -> np.ndarray:
    """A random key gives its data."""
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


def as_written(array: np.ndarray) -> Any:
    """As Python values. By way of text, float32's 0.1 stays 0.1 and is not 0.10000000149."""
    return (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist()


def n_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def types_of(arrays: list[Any]) -> tuple[Any, ...]:
    """All of them that compiling depends on, in a form that can be hashed."""

    def of(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=jax.typeof(x).weak_type)

    return tuple(jax.tree.map(of, arrays))


@jax.jit
def on_device(arrays: Any) -> Any:
    """NumPy arrays as JAX's, in a quarter of the time that `jnp.asarray` takes for each."""
    return jax.tree.map(jax.numpy.asarray, arrays)
