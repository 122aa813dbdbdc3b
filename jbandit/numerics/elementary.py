"""The three elementary functions that the samplers need, as short float32 polynomials.

XLA's own versions cover every argument and cost up to three times as much. These are as accurate
on the arguments that they are given. Other precisions use XLA's.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import Chebyshev, Polynomial

_LN2 = math.log(2)
_MANTISSA_BITS = 23


def _fit(function: Callable[[Any], Any], degree: int, low: float, high: float) -> list[float]:
    return (
        Chebyshev.interpolate(function, degree, [low, high]).convert(kind=Polynomial).coef.tolist()
    )


_LOG2_1P_OVER_X = _fit(lambda x: np.log1p(x) / (_LN2 * x), 8, 0.5**0.5 - 1, 2**0.5 - 1)
_EXP2M1_OVER_X = _fit(lambda x: np.expm1(_LN2 * x) / x, 5, -0.5, 0.5)
_SINE_OVER_X = _fit(lambda square: np.sinc(np.sqrt(square) / 2) * np.pi / 2, 4, 0.0, 1.0)


def polynomial(coefficients: Sequence[Any], x: Array) -> Array:
    """Estrin's scheme, lowest power first: its chain of dependent operations is short."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
        terms = [pair[0] + x * pair[1] if pair[1:] else pair[0] for pair in pairs]
        x = x * x
    return terms[0]


def log2(x: Array) -> Array:
    """For positive normal numbers. Not differentiable."""
    if x.dtype != jnp.float32:
        return jnp.log(x) / _LN2
    root_half = np.float32(0.5**0.5).view(np.int32)
    bits = lax.bitcast_convert_type(x, jnp.int32) - root_half
    mantissa = lax.bitcast_convert_type((bits & (2**_MANTISSA_BITS - 1)) + root_half, x.dtype)
    rest = mantissa - 1
    return (bits >> _MANTISSA_BITS).astype(x.dtype) + rest * polynomial(_LOG2_1P_OVER_X, rest)


def exp2m1(x: Array) -> Array:
    """2**x - 1, for x >= 0."""
    if x.dtype != jnp.float32:
        return jnp.expm1(_LN2 * x)
    x = jnp.where(x > 128, 128, x)  # 2**128 is infinite already
    whole = jnp.floor(x + 0.5)
    rest = x - whole
    # Half the power, so that it stays finite wherever the result does.
    half = lax.bitcast_convert_type((whole.astype(jnp.int32) + 126) << _MANTISSA_BITS, x.dtype)
    return 2 * (half * rest * polynomial(_EXP2M1_OVER_X, rest) + (half - 0.5))


def quarter_sine(x: Array) -> Array:
    """sin(pi x / 2), for x in [-1, 1]."""
    if x.dtype != jnp.float32:
        return jnp.sin(np.pi / 2 * x)
    return x * polynomial(_SINE_OVER_X, x * x)
