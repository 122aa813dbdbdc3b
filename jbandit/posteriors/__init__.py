"""Beliefs about arms."""

from jbandit.posteriors.base import Conjugate, Posterior
from jbandit.posteriors.moments import Moments
from jbandit.posteriors.normal_inv_chi2 import Noninformative, NormalInvChi2

__all__ = [
    "Conjugate",
    "Moments",
    "Noninformative",
    "NormalInvChi2",
    "Posterior",
]
