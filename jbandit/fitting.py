"""The one routine that fits parameters: to regret, to a prior's evidence, or to a kernel's."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jbandit._pytree import Module, jit
from jbandit.coordinates import Chart

Position = list[Array]

_QUASI_NEWTON = optax.lbfgs()
_MOST_STEPS, _TOLERANCE = 500, 1e-10


class Objective(Module):
    """`loss(model, data)` as a function of the coordinates."""

    loss: Callable[[Any, Any], Array]
    chart: Chart
    data: Any

    def __call__(self, position: Position) -> Array:
        return self.loss(self.chart.model_at(position), self.data)


class Iterate(NamedTuple):
    position: Position
    value: float


def descend(
    objective_at: Callable[[int], Objective],
    position: Position,
    optimizer: optax.GradientTransformation,
    steps: int,
    *,
    is_noisy: bool,
) -> Iterator[Iterate]:
    """Yield the start and the position after each step, with the loss there.

    A noisy loss is another function at each step, and is left to compile its own work.
    """
    if not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(f"optimizer must be one such as optax.adam(0.1), but is {optimizer!r}")
    state = _first_state(optimizer, position)
    for step in range(steps + 1):
        objective = objective_at(step)
        known = None if is_noisy or not step else optax.tree.get(state, "grad")
        if known is None:
            value, gradient = (_slope if is_noisy else _compiled_slope)(objective, position)
        else:  # the line search has been there
            value, gradient = optax.tree.get(state, "value"), known
        yield Iterate(position, float(value))
        if step < steps:
            position, state = _improve(optimizer, objective, position, state, value, gradient)
            if is_noisy and any(np.isnan(x).any() for x in position):
                raise ValueError(
                    f"the optimizer diverged at step {step + 1}; give it smaller steps"
                )


def minimise(objective: Objective) -> Any:
    """The model of least loss that L-BFGS finds, from the start and from a neutral one."""
    found = []
    for share in (0.0, 1.0):
        start, last = objective.chart.toward_neutral(share), math.inf
        for here in descend(lambda _: objective, start, _QUASI_NEWTON, _MOST_STEPS, is_noisy=False):
            if not here.value < last - _TOLERANCE:
                break
            found.append(here)
            last = here.value
    if not found:
        raise ValueError("the fit cannot start, as the evidence is not finite at the given values")
    return objective.chart.model_at(min(found, key=lambda x: x.value).position)


def in_precision(model: Any, dtype: Any) -> Any:
    def cast(leaf: Any) -> Any:
        is_float = isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jnp.floating)
        return jnp.asarray(np.asarray(leaf).astype(dtype)) if is_float else leaf

    return jax.tree.map(cast, model)


def _slope(objective: Objective, position: Position) -> tuple[Array, Position]:
    return jax.value_and_grad(lambda x: objective(x))(position)


_compiled_slope = jit(_slope)


@jit
def _first_state(optimizer: Any, position: Position) -> Any:
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), optimizer.init(position))


@jit
def _improve(
    optimizer: Any,
    objective: Objective,
    position: Position,
    state: Any,
    value: Array,
    gradient: Position,
) -> tuple[Position, Any]:
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, position, value=value, grad=gradient, value_fn=lambda x: objective(x)
    )
    return optax.apply_updates(position, updates), state
