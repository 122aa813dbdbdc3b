"""Rules for choosing arms."""

from jbandit.policies.base import Policy
from jbandit.policies.index import BayesianPolicy, IndexPolicy, IndexState
from jbandit.policies.thompson import Thompson
from jbandit.policies.ucb import CHK, UCB1, UCB1Normal

__all__ = [
    "CHK",
    "UCB1",
    "BayesianPolicy",
    "IndexPolicy",
    "IndexState",
    "Policy",
    "Thompson",
    "UCB1Normal",
]
