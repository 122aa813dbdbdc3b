"""Mean regret as a differentiable function."""

from jbandit.gradients.regret import RegretGradient, expected_regret, regret_gradient

__all__ = ["RegretGradient", "expected_regret", "regret_gradient"]
