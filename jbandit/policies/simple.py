"""The plain baselines: chance, greed, and mixtures of the two."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jbandit.policies.index import IndexPolicy, IndexState


class Uniform(IndexPolicy):
    """Pulls an arm at random."""

    def forced(self, state: IndexState) -> bool:
        return False

    def score(self, key: Array, state: IndexState, context: Any = None) -> Array:
        return jnp.zeros_like(state.rewards.mean)
