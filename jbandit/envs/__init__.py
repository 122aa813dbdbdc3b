"""Sources of rewards."""

from jbandit.envs.base import Environment
from jbandit.envs.empirical import Empirical
from jbandit.envs.fixed import Bernoulli, FixedArms, Gaussian
from jbandit.envs.from_prior import FromPrior
from jbandit.envs.objectives import RKHS, needle

__all__ = [
    "RKHS",
    "Bernoulli",
    "Empirical",
    "Environment",
    "FixedArms",
    "FromPrior",
    "Gaussian",
    "needle",
]
