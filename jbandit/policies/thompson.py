"""Thompson sampling."""

from typing import Any

import equinox as eqx
from jax import Array

from jbandit.policies.index import BayesianPolicy, IndexState
from jbandit.posteriors import NormalInvChi2, Posterior


class Thompson(BayesianPolicy):
    """Pulls each arm with the posterior probability that it is the best.

    Args:
        prior: Any belief about the arms. The default, `NormalInvChi2.noninformative(-0.5)`, has no
            units and is asymptotically optimal for normal rewards of unknown mean and variance
            (Honda and Takemura, 2014). It pulls each arm four times first.
    """

    prior: Posterior = eqx.field(default_factory=NormalInvChi2.noninformative)

    def score(self, key: Array, state: IndexState, context: Any = None) -> Array:
        return state.posterior.sample_mean(key)
