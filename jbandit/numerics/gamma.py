"""The gamma distribution of shape h, on the scale y = log(G / h).

There its density is proportional to exp(-h (exp(y) - 1 - y)), which neither underflows for a tiny
shape nor loses its narrow peak to rounding for a huge one.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandit.numerics import random
from jbandit.numerics.special import HALF_LOG_2PI, exp_remainder, newton, stirling_remainder


def log_density(y: Array, h: Array) -> Array:
    return jnp.log(h) / 2 - HALF_LOG_2PI - stirling_remainder(h) - h * exp_remainder(y)


def _log_outer_tail(y: Array, h: Array) -> Array:
    """The log of the mass beyond y, on the side away from the mode at 0."""
    step = 1 / 24 if y.dtype == jnp.float64 else 1 / 10
    u = np.arange(-3.8, 4.6, step)
    nodes = np.exp(u - np.exp(-u))  # a double-exponential rule for the half line
    weights = step * nodes * (1 + np.exp(-u))

    # The rule is scaled to the distance in which the density falls by about a factor e.
    slope, curvature = h * jnp.expm1(y), h * jnp.exp(y)
    rate = jnp.abs(slope) + jnp.sqrt(curvature)
    reach = lax.stop_gradient(jnp.where(y >= 0, jnp.log1p(1 / rate), -1 / jnp.minimum(h, rate)))

    offset = jnp.minimum(reach[..., None] * _like(nodes, y), 60)
    fall = slope[..., None] * offset + curvature[..., None] * exp_remainder(offset)
    integral = jnp.abs(reach) * jnp.sum(_like(weights, y) * jnp.exp(-fall), axis=-1)
    return log_density(y, h) + jnp.log(integral)


def _like(rule: np.ndarray, y: Array) -> Array:
    return jnp.broadcast_to(rule.astype(y.dtype), (*y.shape, len(rule)))


def log_tail(y: Array, h: Array, upper: Array | bool) -> Array:
    """log P(Y > y) where `upper`, and log P(Y < y) elsewhere."""
    outer = _log_outer_tail(*jnp.broadcast_arrays(y, h))
    return jnp.where(upper == (y >= 0), outer, jnp.log1p(-jnp.exp(outer)))


def upper_quantile(p: Array, h: Array) -> Array:
    """The y with P(Y > y) = p."""
    p, h = jnp.broadcast_arrays(p, h)
    upper = p < 0.5
    tail = jnp.where(upper, p, 1 - p)
    target = jnp.log(jnp.where(tail == 0, 0.25, tail))
    distance = jnp.sqrt(-2 * target / h) - target / h  # beyond the root, by Chernoff's bound
    start = jnp.where(upper, jnp.log1p(distance), -distance)
    y = newton(lambda y: log_tail(y, h, upper) - target, start)
    return jnp.where(tail == 0, jnp.where(upper, jnp.inf, -jnp.inf), y)


@jax.custom_jvp
def sample(key: Array, h: Array) -> Array:
    """Exact draws, by Marsaglia and Tsang's rejection method with their boost for h < 1."""
    boosted = jnp.where(h < 1, h + 1, h)
    d = boosted - 1 / 3

    def attempt(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, y, pending = loop
        key, normal_key, uniform_key = jax.random.split(key, 3)
        x = random.normal(normal_key, h.shape, h.dtype)
        proposal = 3 * jnp.log1p(x / jnp.sqrt(9 * d))  # NaN outside the support, and so rejected
        log_u = jnp.log(random.uniform(uniform_key, h.shape, h.dtype))
        accepted = pending & (log_u < x**2 / 2 - d * exp_remainder(proposal))
        return key, jnp.where(accepted, proposal, y), pending & ~accepted

    key, boost_key = jax.random.split(key)
    first = (key, jnp.full_like(h, jnp.nan), (h > 0) & jnp.isfinite(h))
    y = lax.while_loop(lambda loop: loop[2].any(), attempt, first)[1]
    boost = jnp.log(random.uniform(boost_key, h.shape, h.dtype)) / h
    return y + jnp.where(h < 1, jnp.log(d / h) + boost, jnp.log1p(-1 / (3 * boosted)))


@sample.defjvp
def _sample_jvp(primals: tuple[Array, Array], dots: tuple[Array, Array]) -> tuple[Array, Array]:
    # A draw moves with h so that the mass beyond it stays the same.
    (key, h), (_, h_dot) = primals, dots
    y = sample(key, h)
    tail, by_h = jax.jvp(lambda h: _log_outer_tail(y, h), (h,), (jnp.ones_like(h),))
    return y, jnp.where(y >= 0, 1, -1) * by_h * jnp.exp(tail - log_density(y, h)) * h_dot
