"""The one-dimensional distributions that a posterior hands out."""

from jbandit.marginals.base import Marginal, Ranking, Shape
from jbandit.marginals.inv_chi2 import ScaledInvChi2
from jbandit.marginals.location_scale import Gaussian, StudentT
from jbandit.marginals.unit_interval import Bernoulli, LogOdds, Proportion

__all__ = [
    "Bernoulli",
    "Gaussian",
    "LogOdds",
    "Marginal",
    "Proportion",
    "Ranking",
    "ScaledInvChi2",
    "Shape",
    "StudentT",
]
