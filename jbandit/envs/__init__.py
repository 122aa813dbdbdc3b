"""Sources of rewards."""

from jbandit.envs.base import Environment
from jbandit.envs.empirical import Empirical
from jbandit.envs.fixed import Bernoulli, FixedArms, Gaussian
from jbandit.envs.from_prior import FromPrior

__all__ = ["Bernoulli", "Empirical", "Environment", "FixedArms", "FromPrior", "Gaussian"]
