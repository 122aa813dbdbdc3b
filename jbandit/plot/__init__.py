"""Figures. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from jbandit.plot.beliefs import posterior
from jbandit.plot.studies import final_regret, pulls, regret

__all__ = ["final_regret", "posterior", "pulls", "regret"]
