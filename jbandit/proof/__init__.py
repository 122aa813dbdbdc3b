"""The regret bounds of GP bandits as numbers, and each step of their proof checked on runs."""

from jbandit.proof.checks import RECORD, check
from jbandit.proof.theorems import Bound, regret_bound

__all__ = ["RECORD", "Bound", "check", "regret_bound"]
