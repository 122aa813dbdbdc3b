"""GP bandits and information gain by other means, in float64, for kernels of unit variance."""

import time
import warnings
from typing import Any

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist


def gram(nu: float, lengthscale: float, x: np.ndarray) -> np.ndarray:
    """Matern, where an infinite `nu` is the squared exponential."""
    x = x.reshape(len(x), -1) / lengthscale
    if nu == np.inf:
        return np.exp(-cdist(x, x, "sqeuclidean") / 2)
    s = np.sqrt(2 * nu) * cdist(x, x)
    return np.exp(-s) if nu == 0.5 else (1 + s + s**2 / 3) * np.exp(-s)


def numpy_gain(nu: float, lengthscale: float, x: np.ndarray, noise: float) -> float:
    matrix = gram(nu, lengthscale, x) / noise
    matrix.flat[:: len(x) + 1] += 1
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return np.log(factor.diagonal()).sum()


def numpy_gp_ucb(covariance: np.ndarray, noise: float, horizon: int, runs: int) -> np.ndarray:
    """Incremental Cholesky. Returns each run's final regret on a function drawn from the prior."""
    n, rng, regrets = len(covariance), np.random.default_rng(0), np.zeros(runs)
    root = np.linalg.cholesky(covariance + 1e-10 * np.eye(n))
    rows = np.empty((horizon, n))
    for run in range(runs):
        f, mean, variance = root @ rng.standard_normal(n), np.zeros(n), covariance.diagonal().copy()
        best = f.max()
        for t in range(horizon):
            beta = 2 * np.log(n * (t + 1) ** 2 * np.pi**2 / 0.6)
            arm = np.argmax(mean + np.sqrt(beta * variance))
            deviation = np.sqrt(variance[arm] + noise)
            rows[t] = (covariance[arm] - rows[:t, arm] @ rows[:t]) / deviation
            mean += rows[t] * (
                (f[arm] + noise**0.5 * rng.standard_normal() - mean[arm]) / deviation
            )
            variance -= rows[t] ** 2
            regrets[run] += best - f[arm]
    return regrets


def _torch_kernel(lengthscale: float) -> Any:
    import gpytorch

    kernel = gpytorch.kernels.RBFKernel().double()
    kernel.lengthscale = lengthscale
    return kernel


def gpytorch_gain(lengthscale: float, x: np.ndarray, noise: float) -> float:
    import gpytorch
    import torch

    with torch.no_grad(), gpytorch.settings.fast_computations(False, False, False):
        covariance = _torch_kernel(lengthscale)(torch.from_numpy(x)).add_jitter(noise)
        return (covariance.logdet().item() - len(x) * np.log(noise)) / 2


def linear_operator_pivots(lengthscale: float, x: np.ndarray, rank: int) -> Any:
    import torch

    with torch.no_grad():
        covariance = _torch_kernel(lengthscale)(torch.from_numpy(x))
        return covariance.pivoted_cholesky(rank, error_tol=0.0)


def botorch_seconds_a_step(
    thompson: bool, lengthscale: float, x: np.ndarray, noise: float, horizon: int
) -> float:
    """A new model at each step, with known hyperparameters: the mean over ten sampled steps."""
    import torch
    from botorch.acquisition import UpperConfidenceBound
    from botorch.generation import MaxPosteriorSampling
    from botorch.models import SingleTaskGP

    points, seconds = torch.from_numpy(x)[:, None], []
    for t in [1, *((np.arange(10) + 0.5) * horizon / 10).astype(int)]:  # the first warms up
        seen = points[torch.randint(len(x), (t,))]
        y = torch.sin(6 * seen) + noise**0.5 * torch.randn_like(seen)
        start = time.perf_counter()
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            kernel, variances = _torch_kernel(lengthscale), torch.full_like(y, noise)
            model = SingleTaskGP(seen, y, variances, covar_module=kernel, outcome_transform=None)
            if thompson:
                MaxPosteriorSampling(model)(points, num_samples=1)
            else:
                UpperConfidenceBound(model, beta=30.0)(points[:, None]).argmax()
        seconds.append(time.perf_counter() - start)
    return float(np.mean(seconds[1:]))
