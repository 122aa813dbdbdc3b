"""Figures. Each function draws on the Axes that it is given, or on a new one, and returns it."""

from jbandit.plot.beliefs import posterior
from jbandit.plot.canvas import shared_legend
from jbandit.plot.gp import bracket, gp_posterior
from jbandit.plot.studies import final_regret, pulls, regret
from jbandit.plot.sweeps import by_parameter, heat_map

__all__ = [
    "bracket",
    "by_parameter",
    "final_regret",
    "gp_posterior",
    "heat_map",
    "posterior",
    "pulls",
    "regret",
    "shared_legend",
]
