"""The functions of `everything.py` that play no runs, each beside NumPy, SciPy or scikit-learn."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gp_peers
import jax
import numpy as np
from scipy import linalg, optimize, special, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from timing import Case

import jbandit as jb

LENGTHSCALE, NOISE = 0.3, 0.05


def cases() -> Iterator[Case]:
    for size, elements, arms, points in (("small", 7, 3, 23), ("large", 30_011, 61, 777)):
        yield from _beliefs(size, elements)
        yield from _marginals(size, elements)
        yield from _arms(size, arms)
        yield from _kernels(size, points)
        yield from _processes(size, points)


def _updated(m: Any, k: Any, v: Any, s: Any, rewards: np.ndarray) -> tuple[Any, ...]:
    n, mean = len(rewards), rewards.mean(0)
    squares = v * s + ((rewards - mean) ** 2).sum(0) + k * n / (k + n) * (mean - m) ** 2
    return (k * m + n * mean) / (k + n), k + n, v + n, squares / (v + n)


def _evidence(m: Any, k: Any, v: Any, s: Any, rewards: np.ndarray) -> np.ndarray:
    _, k1, v1, s1 = _updated(m, k, v, s, rewards)
    logs = np.log(k / k1) + v * np.log(v * s) - v1 * np.log(v1 * s1) - len(rewards) * np.log(np.pi)
    return special.gammaln(v1 / 2) - special.gammaln(v / 2) + logs / 2


def _beliefs(size: str, n: int) -> Iterator[Case]:
    rng, key, kind = np.random.default_rng(0), jax.random.key(0), jb.NormalInvChi2
    m, k, v, s = values = rng.uniform(1, 9, (4, n))
    prior, rewards = kind(*values), rng.normal(size=(13, n))
    ones = 1.0 * (rewards > 0)

    def joint() -> Any:
        sigma2 = v * s / rng.chisquare(v)
        return m + np.sqrt(sigma2 / k) * rng.standard_normal(n), sigma2

    def density() -> Any:
        normal = stats.norm.logpdf(rewards[0], m, np.sqrt(k / k))
        return normal + stats.invgamma.logpdf(k, v / 2, scale=v * s / 2)

    def normal() -> Any:
        precision = 1 / k + len(rewards) / v
        return (m / k + rewards.sum(0) / v) / precision, 1 / precision

    case = partial(Case, size=size, peer="NumPy and SciPy")
    yield case("NormalInvChi2", kind, tuple(values), partial(stats.t, v, m, s))
    yield case(
        "NormalInvChi2.update", kind.update, (prior, m), partial(_updated, *values, rewards[:1])
    )
    batch = (prior, rewards)
    yield case(
        "NormalInvChi2.update_batch", kind.update_batch, batch, partial(_updated, *values, rewards)
    )
    evidence = partial(_evidence, *values, rewards)
    yield case("NormalInvChi2.log_evidence", kind.log_evidence, batch, evidence, agrees=True)
    yield case("NormalInvChi2.sample", kind.sample, (prior, key), joint)
    yield case(
        "NormalInvChi2.log_prob", kind.log_prob, (prior, rewards[0], k), density, agrees=True
    )
    yield case("Normal.update_batch", jb.Normal.update_batch, (jb.Normal(m, k, v), rewards), normal)
    yield case(
        "Beta.update_batch",
        jb.Beta.update_batch,
        (jb.Beta(m, k), ones),
        lambda: (m + (total := ones.sum(0)), k + len(ones) - total),
    )


def _marginals(size: str, n: int) -> Iterator[Case]:
    rng, key = np.random.default_rng(0), jax.random.key(0)
    (a, b), p = np.exp(rng.uniform(0, 5, (2, n))), rng.uniform(0.01, 0.99, n)
    unknown = jb.NormalInvChi2(0.0, 1.0, a, b)
    for name, belief, field, theirs in [
        ("NormalInvChi2", unknown, "mean_marginal", stats.t(a, 0, b**0.5)),
        ("NormalInvChi2", unknown, "variance_marginal", stats.invgamma(a / 2, scale=a * b / 2)),
        ("Normal", jb.Normal(a, b, 1.0), "mean_marginal", stats.norm(a, b**0.5)),
        ("Beta", jb.Beta(a, b), "mean_marginal", stats.beta(a, b)),
    ]:
        x = theirs.ppf(p)
        for method, argument, peer in [
            ("sample", key, partial(theirs.rvs, random_state=rng)),
            ("log_prob", x, partial(theirs.logpdf, x)),
            ("cdf", x, partial(theirs.cdf, x)),
            ("quantile", p, partial(theirs.ppf, p)),
        ]:

            def ours(belief: Any, argument: Any, field: str = field, method: str = method) -> Any:
                return getattr(getattr(belief, field), method)(argument)

            label, agrees = f"{name}.{field}.{method}", method != "sample"
            yield Case(label, ours, (belief, argument), peer, "SciPy", size, agrees=agrees)


def _arms(size: str, n: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    a, b = rng.uniform(3, 30, (2, n))
    for belief, theirs in [
        (jb.NormalInvChi2(a / 30, a, b, 1.0), stats.t(b, a / 30, a**-0.5)),
        (jb.Beta(a, b), stats.beta(a, b)),
    ]:
        grid = np.linspace(theirs.ppf(1e-5).max(), theirs.isf(1e-5).max(), 1024)[:, None]

        def trapezoid(theirs: Any = theirs, grid: Any = grid) -> np.ndarray:
            below = theirs.cdf(grid)
            others = below.prod(1, keepdims=True) / below
            return np.trapezoid(theirs.pdf(grid) * others, grid, axis=0)

        kind, peer = type(belief), "SciPy on 1,024 points"
        name = f"{kind.__name__}.prob_best"
        yield Case(name, kind.prob_best, (belief,), trapezoid, peer, size, agrees=True)

    past = rng.normal(rng.normal(size=10 * n), 1, (20, 10 * n))

    def surprise(x: np.ndarray) -> float:
        return -_evidence(x[0], *np.exp(x[1:]), past).mean()

    guess, search = jb.NormalInvChi2(0, 1, 1, 1), partial(optimize.minimize, surprise, np.zeros(4))
    host = partial(Case, size=size, is_traceable=False)
    yield host("fit_prior", jb.fit_prior, (guess, list(past.T)), search, "SciPy's BFGS")
    env, gaps = jb.envs.Gaussian(a, b), a.max() - np.delete(a, a.argmax())
    for bound in (jb.bounds.lai_robbins, jb.bounds.burnetas_katehakis):
        name = f"bounds.{bound.__name__}"
        yield host(name, bound, (env,), lambda: (gaps / np.log1p(gaps**2)).sum(), "NumPy")


def _kernels(size: str, n: int) -> Iterator[Case]:
    x = np.random.default_rng(0).random((n, 3))
    for ours, theirs, points in [
        (jb.gp.SquaredExponential(LENGTHSCALE), kernels.RBF(LENGTHSCALE), x),
        (jb.gp.Matern(2.5, LENGTHSCALE), kernels.Matern(LENGTHSCALE, nu=2.5), x),
        (jb.gp.RationalQuadratic(LENGTHSCALE), kernels.RationalQuadratic(LENGTHSCALE), x),
        (jb.gp.Periodic(LENGTHSCALE), kernels.ExpSineSquared(LENGTHSCALE), x[:, :1]),
        (jb.gp.Linear(), kernels.DotProduct(0), x),
    ]:
        name, peer = f"gp.{type(ours).__name__}", partial(theirs, points)
        call = jb.gp.Kernel.__call__
        yield Case(name, call, (ours, points), peer, "scikit-learn", size, agrees=True)


def _numpy_greedy(covariance: np.ndarray, horizon: int) -> None:
    rows, variance = np.zeros((horizon, len(covariance))), covariance.diagonal().copy()
    for t in range(horizon):
        i = variance.argmax()
        rows[t] = (covariance[i] - rows[:t, i] @ rows[:t]) / np.sqrt(variance[i] + NOISE)
        variance -= rows[t] ** 2


def _processes(size: str, n: int) -> Iterator[Case]:
    rng, gp, key = np.random.default_rng(0), jb.gp, jax.random.key(0)
    x, kernel = rng.random((n, 3)), gp.Matern(2.5, LENGTHSCALE)
    y, model = np.sin(4 * x).sum(1) + NOISE**0.5 * rng.normal(size=n), (kernel, x, NOISE)
    gram = partial(gp_peers.gram, 2.5, LENGTHSCALE, x)
    gain = partial(gp_peers.numpy_gain, 2.5, LENGTHSCALE, x, NOISE)
    case = partial(Case, size=size, peer="NumPy and SciPy")
    yield case("gp.information_gain", gp.information_gain, model, gain, agrees=True)
    yield case("gp.information_gain_increments", gp.information_gain_increments, model, gain)
    yield case("gp.entropies", gp.entropies, model, gain)
    matrix = gram()
    yield case(
        "gp.information_gain_from_gram",
        gp.information_gain_from_gram,
        (matrix, NOISE),
        lambda: np.linalg.slogdet(np.eye(n) + matrix / NOISE)[1] / 2,
        agrees=True,
    )
    for function in (gp.greedy_design, gp.max_information_gain):
        yield case(
            f"gp.{function.__name__}",
            function,
            (*model, n // 2),
            lambda: _numpy_greedy(gram(), n // 2),
            peer="the greedy design alone, in NumPy",
            is_traceable=False,
        )
    prior = gp.FiniteGP(*model)
    belief = prior.observe(0, 1.0)
    yield case(
        "gp.FiniteGP.sample_mean",
        gp.FiniteGP.sample_mean,
        (prior, key),
        lambda: linalg.cholesky(gram(), lower=True) @ rng.standard_normal(n),
    )
    yield case(
        "gp.FiniteGP.observe",
        type(belief).observe,
        (belief, 1, 0.5),
        lambda: matrix - np.outer(matrix[1], matrix[1] / (1 + NOISE)),
    )

    case = partial(Case, size=size, peer="scikit-learn")
    theirs = kernels.Matern(LENGTHSCALE, nu=2.5)
    fixed = GaussianProcessRegressor(theirs, alpha=NOISE, optimizer=None)
    fit = gp.Regression(kernel, x, y, NOISE)
    yield case(
        "gp.Regression.predict",
        gp.Regression.predict,
        (fit, x),
        lambda: fixed.fit(x, y).predict(x, return_std=True),
    )
    yield case(
        "gp.Regression.log_evidence",
        gp.Regression.log_evidence,
        (fit,),
        lambda: fixed.fit(x, y).log_marginal_likelihood_value_,
        agrees=True,
    )
    free = GaussianProcessRegressor(1.0 * theirs + kernels.WhiteKernel(0.1))
    data = (x[:300], y[:300])
    yield case(
        "gp.fit_kernel", gp.fit_kernel, (kernel, *data), lambda: free.fit(*data), is_traceable=False
    )
