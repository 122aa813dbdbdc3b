"""Rules for choosing arms."""

from jbandit.policies.acquisition import (
    GPUCB,
    IGPUCB,
    IRGPUCB,
    PIMS,
    ExpectedImprovement,
    MaxVariance,
    ProbabilityOfImprovement,
)
from jbandit.policies.base import Policy
from jbandit.policies.index import BayesianPolicy, IndexPolicy, IndexState
from jbandit.policies.simple import Uniform
from jbandit.policies.thompson import TaperedThompson, Thompson
from jbandit.policies.ucb import CHK, UCB1, UCB1Normal

__all__ = [
    "CHK",
    "GPUCB",
    "IGPUCB",
    "IRGPUCB",
    "PIMS",
    "UCB1",
    "BayesianPolicy",
    "ExpectedImprovement",
    "IndexPolicy",
    "IndexState",
    "MaxVariance",
    "Policy",
    "ProbabilityOfImprovement",
    "TaperedThompson",
    "Thompson",
    "UCB1Normal",
    "Uniform",
]
