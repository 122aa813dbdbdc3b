"""The count, mean and spread of rewards: all that conjugate posteriors and most indices need."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandit._pytree import Module
from jbandit.numerics.lanes import once
from jbandit.numerics.summation import Sum


class Moments(Module):
    """Running moments, elementwise, that stay accurate in float32 for 2**31 rewards.

    Attributes:
        count: The number of rewards.
        mean: Their mean, or 0 where there are none.
        sum_squares: The sum of their squared deviations from that mean.
    """

    count: Array
    _mean: Sum
    _sum_squares: Sum

    @classmethod
    def empty(cls, shape: tuple[int, ...] = (), dtype: Any = float) -> Self:
        return cls(jnp.zeros(shape, jnp.int32), Sum.zeros(shape, dtype), Sum.zeros(shape, dtype))

    @classmethod
    def of(cls, rewards: Any, mask: Any = None) -> Self:
        """The moments along axis 0 of the rewards where `mask` holds, in NumPy or in JAX."""
        xp = rewards.__array_namespace__()

        def counted(x: Any) -> Any:
            return x if mask is None else xp.where(mask, x, 0)

        count = xp.full(rewards.shape[1:], len(rewards) if mask is None else mask.sum(0), "int32")
        divisor = xp.maximum(count, 1).astype(rewards.dtype)
        rough_mean = counted(rewards).sum(0) / divisor
        deviations = counted(rewards - rough_mean[None])
        correction = deviations.sum(0) / divisor
        squares = (counted(deviations - correction[None]) ** 2).sum(0)
        zero = xp.zeros_like(squares)
        return cls(count, Sum(rough_mean + correction, zero), Sum(squares, zero))

    @classmethod
    def of_groups(cls, rewards: np.ndarray, counts: np.ndarray) -> Self:
        """Of consecutive groups of these sizes, in NumPy."""
        group = np.repeat(np.arange(len(counts)), counts)
        mean = np.bincount(group, rewards, len(counts)) / np.maximum(counts, 1)
        squares = np.bincount(group, (rewards - mean[group]) ** 2, len(counts))
        moments: Any = (counts.astype(np.int32), mean, squares, np.zeros_like(mean))
        return cls(moments[0], Sum(moments[1], moments[3]), Sum(moments[2], moments[3]))

    @property
    def mean(self) -> Array:
        return self._mean.value

    @property
    def sum_squares(self) -> Array:
        return self._sum_squares.value

    @property
    def n(self) -> Array:
        """The count as a float, for formulas."""
        return self.count.astype(self.mean.dtype)

    def add(self, reward: Array, mask: Array | bool = True) -> "Moments":
        """Welford's update, where `mask` holds."""
        count = once(self.count + jnp.asarray(mask, self.count.dtype))
        deviation = jnp.where(mask, (reward - self._mean.value) - self._mean.error, 0)
        step = deviation / jnp.maximum(count, 1).astype(deviation.dtype)
        squares = deviation * (deviation - step)
        return Moments(count, self._mean.add(step), self._sum_squares.add(squares))

    def weighted(self, weight: Array) -> "Moments":
        """As if each reward counted `weight` times. The count must be a float."""
        squares = Sum(*(weight * x for x in self._sum_squares))
        return Moments(weight * self.count, self._mean, squares)

    def joined(self, other: "Moments") -> "Moments":
        mean, between = pooled_mean(self.mean, self.n, other)
        squares, zero = self.sum_squares + other.sum_squares + between, jnp.zeros_like(mean)
        return Moments(self.count + other.count, Sum(mean, zero), Sum(squares, zero))


def pooled_mean(mean: Array, worth: Array, seen: Moments) -> tuple[Array, Array]:
    """The mean of `worth` rewards at `mean` and of those seen, and the squares between the two."""
    total, surprise = worth + seen.n, seen.mean - mean
    # Step from the heavier of the two means, so that neither loses its last digits.
    prior_is_heavier = worth >= seen.n
    step = surprise * (jnp.where(prior_is_heavier, seen.n, worth) / jnp.where(total > 0, total, 1))
    pooled = jnp.where(prior_is_heavier, mean + step, seen.mean - step)
    return pooled, jnp.where(prior_is_heavier, worth, seen.n) * step * surprise


def lacks_spread(n: Array, sum_squares: Array, t: Array) -> Array:
    """The arms whose n rewards are all equal, and too few to believe it at step t.

    A rule that estimates the variance would take such an arm for constant and might never try it
    again. Asking for (log t)**2 rewards frees it, and leaves continuous rewards untouched.
    """
    return (sum_squares == 0) & (n < once(jnp.log(t.astype(n.dtype)) ** 2))
