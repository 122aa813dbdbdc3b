"""A digest of what traced programs compute, which tells apart functions of the same name."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from jax.extend import core

from jbandit._pytree import as_numpy


def digest(programs: Iterable[Any]) -> str:
    found = hashlib.sha256()
    for program in programs:
        for token in _tokens(program):
            found.update(token)
    return found.hexdigest()


def _tokens(value: Any) -> Iterator[bytes]:
    if hasattr(value, "eqns"):
        yield from _tokens(list(getattr(value, "consts", ())))
        yield from _equations(getattr(value, "jaxpr", value))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tokens(item)
    elif isinstance(value, int | float | str | np.dtype):
        yield f"{value!r},".encode()
    elif hasattr(value, "shape") and hasattr(value, "__array__"):
        yield as_numpy(value).tobytes()


def _equations(jaxpr: Any) -> Iterator[bytes]:
    numbers: dict[Any, int] = {}

    def named(atoms: Iterable[Any]) -> list[Any]:
        return [
            np.asarray(x.val)
            if isinstance(x, core.Literal)
            else numbers.setdefault(x, len(numbers))
            for x in atoms
        ]

    named([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        settings = [value for name, value in sorted(equation.params.items()) if name != "name"]
        wiring = named([*equation.invars, *equation.outvars])
        yield from _tokens([equation.primitive.name, wiring, settings])
    yield from _tokens(named(jaxpr.outvars))
