"""Figures. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from jbandit.plot.beliefs import posterior
from jbandit.plot.gp import bracket, gp_posterior
from jbandit.plot.studies import final_regret, heat_map, pulls, regret

__all__ = ["bracket", "final_regret", "gp_posterior", "heat_map", "posterior", "pulls", "regret"]
