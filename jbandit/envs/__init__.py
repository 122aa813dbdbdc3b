"""Sources of rewards."""

from jbandit.envs.base import Environment
from jbandit.envs.changing import Drifting, Switching
from jbandit.envs.contextual import Classification, Linear
from jbandit.envs.delayed import Delayed
from jbandit.envs.empirical import Empirical
from jbandit.envs.fixed import Bernoulli, FixedArms, Gaussian
from jbandit.envs.from_prior import FromPrior
from jbandit.envs.functions import Function, GPDraw
from jbandit.envs.objectives import RKHS, needle
from jbandit.envs.skewed import LogNormal, StudentT, ZeroInflated
from jbandit.envs.standard import ackley, branin, hartmann3, hartmann6, levy, rosenbrock
from jbandit.envs.table import Table
from jbandit.envs.tasks import Tasks

__all__ = [
    "RKHS",
    "Bernoulli",
    "Classification",
    "Delayed",
    "Drifting",
    "Empirical",
    "Environment",
    "FixedArms",
    "FromPrior",
    "Function",
    "GPDraw",
    "Gaussian",
    "Linear",
    "LogNormal",
    "StudentT",
    "Switching",
    "Table",
    "Tasks",
    "ZeroInflated",
    "ackley",
    "branin",
    "hartmann3",
    "hartmann6",
    "levy",
    "needle",
    "rosenbrock",
]
