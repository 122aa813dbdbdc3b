"""How gamma_T grows on a box in d dimensions. Each is an upper bound, up to a factor."""

import numpy as np
from numpy.typing import ArrayLike


def linear(t: ArrayLike, d: int = 1) -> np.ndarray:
    """d log T."""
    return d * np.log(t)


def squared_exponential(t: ArrayLike, d: int = 1) -> np.ndarray:
    """(log T)**(d + 1)."""
    return np.log(t) ** (d + 1)


def matern(t: ArrayLike, d: int = 1, nu: float = 2.5) -> np.ndarray:
    """T**(d / (2 nu + d)), up to factors of log T too."""
    return np.power(t, d / (2 * nu + d))
