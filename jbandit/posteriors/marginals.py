"""The one-dimensional distributions that a posterior hands out."""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jbandit import _checks
from jbandit._pytree import Module, jit
from jbandit.numerics import gamma, random, student
from jbandit.numerics.special import log_ratio

Shape = int | tuple[int, ...]


class Marginal(Module):
    """An array of distributions on the real line. Arguments broadcast against it."""

    scale: eqx.AbstractVar[Array]

    def log_prob(self, x: ArrayLike) -> Array:
        """The log of the density at `x`."""
        return self._log_prob(self._argument("x", x, _checks.NOT_NAN))

    def log_cdf(self, x: ArrayLike) -> Array:
        """The log of the probability of `x` or less, accurate in both tails."""
        return self._log_cdf(self._argument("x", x, _checks.NOT_NAN))

    def cdf(self, x: ArrayLike) -> Array:
        return jnp.exp(self.log_cdf(x))

    def quantile(self, p: ArrayLike) -> Array:
        return self._quantile(self._argument("p", p, _checks.PROBABILITY))

    def interval(self, level: ArrayLike = 0.95) -> tuple[Array, Array]:
        """The ends of the equal-tailed interval that has probability `level`."""
        tail = (1 - self._argument("level", level, _checks.PROBABILITY)) / 2
        return self._quantile(tail), self._quantile(1 - tail)

    def sample(self, key: Array, shape: Shape = ()) -> Array:
        """Exact, reparameterised draws, with `shape` before the distribution's own axes."""
        return self._sample(key, _checks.shape(shape) + self.scale.shape)

    def _argument(self, name: str, value: Any, domain: _checks.Domain) -> Array:
        array = _checks.floats(name, value, domain, self.scale.dtype)
        _checks.common_shape(**{name: array.shape, "the distribution": self.scale.shape})
        return array

    @abc.abstractmethod
    def _log_prob(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def _log_cdf(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def _quantile(self, p: Array) -> Array: ...

    @abc.abstractmethod
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array: ...


class StudentT(Marginal):
    """`location + scale * T`, where T has `nu` degrees of freedom. Scale 0 is a point mass."""

    nu: Array
    location: Array
    scale: Array

    def _standardise(self, x: Array) -> Array:
        at_point_mass = jnp.where(x < self.location, -jnp.inf, jnp.inf)
        return jnp.where(self.scale == 0, at_point_mass, (x - self.location) / self._safe_scale)

    def _unstandardise(self, t: Array) -> Array:
        return self.location + self.scale * jnp.where(self.scale == 0, 0, t)

    @property
    def _safe_scale(self) -> Array:
        return jnp.where(self.scale == 0, 1, self.scale)

    @jit
    def _log_prob(self, x: Array) -> Array:
        fall = (self.nu + 1) / 2 * student.log1p_square(self._standardise(x) / jnp.sqrt(self.nu))
        log_prob = student.log_density_at_zero(self.nu) - jnp.log(self._safe_scale) - fall
        return jnp.where((self.scale == 0) & (x == self.location), jnp.inf, log_prob)

    @jit
    def _log_cdf(self, x: Array) -> Array:
        return student.log_cdf(self._standardise(x), self.nu)

    @jit
    def _quantile(self, p: Array) -> Array:
        return self._unstandardise(student.quantile(p, self.nu))

    @jit
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._unstandardise(random.student_t(key, jnp.broadcast_to(self.nu, shape)))


class ScaledInvChi2(Marginal):
    """`nu * scale / X`, where X is chi-squared with `nu` degrees of freedom."""

    nu: Array
    scale: Array

    def _to_gamma(self, x: Array) -> tuple[Array, Array]:
        """log(X / nu) at `x`, and where it is finite."""
        inside = (x > 0) & (x < jnp.inf) & (self.scale != 0)
        x, scale = jnp.where(inside, x, 1), jnp.where(inside, self.scale, 1)
        return log_ratio(scale, x, scale - x), inside

    def _root_at(self, y: Array) -> Array:
        return jnp.sqrt(self.scale) * jnp.exp(jnp.where(self.scale == 0, 0, -y / 2))

    @jit
    def _log_prob(self, x: Array) -> Array:
        y, inside = self._to_gamma(x)
        log_prob = gamma.log_density(y, self.nu / 2) - jnp.log(jnp.where(inside, x, 1))
        return jnp.where(inside, log_prob, jnp.where(x == self.scale, jnp.inf, -jnp.inf))

    @jit
    def _log_cdf(self, x: Array) -> Array:
        y, inside = self._to_gamma(x)
        outside = jnp.where(x < self.scale, -jnp.inf, 0)
        return jnp.where(inside, gamma.log_tail(y, self.nu / 2, upper=True), outside)

    @jit
    def _quantile(self, p: Array) -> Array:
        return self._root_at(gamma.upper_quantile(p, self.nu / 2)) ** 2

    @jit
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self.sample_root(key, shape) ** 2

    def sample_root(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Square roots of draws, of this full shape: finite long after the draws overflow."""
        return self._root_at(gamma.sample(key, jnp.broadcast_to(self.nu / 2, shape)))
