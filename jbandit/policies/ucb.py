"""Upper confidence bounds. In the formulas an arm has n of the t pulls so far, and S is its sum of
squared deviations."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jbandit import _checks
from jbandit.policies.index import IndexPolicy, IndexState
from jbandit.posteriors.moments import lacks_spread


class UCB1(IndexPolicy):
    """mean + scale sqrt(2 log t / n) (Auer, Cesa-Bianchi and Fischer, 2002).

    Args:
        scale: The rewards' range, or their standard deviation if they are normal.
    """

    scale: Array

    def __init__(self, scale: ArrayLike = 1.0) -> None:
        self.scale = _checks.scalar("scale", scale, _checks.NON_NEGATIVE)

    def score(self, key: Array, state: IndexState, context: Any = None) -> Array:
        return state.rewards.mean + self.scale * jnp.sqrt(2 * state.log_t / state.rewards.n)


class UCB1Normal(IndexPolicy):
    """mean + sqrt(16 S/(n - 1) log t / n), for normal rewards of unknown variance.

    Every arm is kept at 8 log(t + 1) pulls or more (Auer, Cesa-Bianchi and Fischer, 2002).
    """

    def forced(self, state: IndexState) -> Array:
        return state.rewards.n < jnp.maximum(2, 8 * jnp.log1p(state.t))

    def score(self, key: Array, state: IndexState, context: Any = None) -> Array:
        arms = state.rewards
        return arms.mean + jnp.sqrt(16 * arms.sum_squares / (arms.n - 1) * state.log_t / arms.n)


class CHK(IndexPolicy):
    """mean + sqrt(S/n (t**(2/(n - 2)) - 1)), after three pulls of each arm.

    Cowan, Honda and Katehakis's index, for normal rewards of unknown variance.
    """

    def forced(self, state: IndexState) -> Array:
        arms = state.rewards
        return (arms.count < 3) | lacks_spread(arms.n, arms.sum_squares, state.t + 1)

    def score(self, key: Array, state: IndexState, context: Any = None) -> Array:
        arms = state.rewards
        inflation = jnp.expm1(2 * state.log_t / (arms.n - 2))
        return arms.mean + jnp.sqrt(arms.sum_squares / arms.n) * jnp.sqrt(inflation)
