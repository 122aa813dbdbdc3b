"""Thompson sampling by other means. Each returns the final regret of every run.

The first two play jbandit's default policy exactly. The libraries play their nearest one.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from plain_jax import INITIAL_PULLS

THREADS = 2


@numba.njit(nogil=True)
def _numba_runs(rng: Any, means: np.ndarray, horizon: int, regrets: np.ndarray) -> None:
    n_arms, best = len(means), means.max()
    for run in range(len(regrets)):
        n, mean, squares, scale = np.zeros((4, n_arms))
        regret = 0.0
        for t in range(horizon):
            arm, highest = t % n_arms, -np.inf
            if t >= INITIAL_PULLS * n_arms:
                for k in range(n_arms):
                    draw = mean[k] + scale[k] * rng.standard_t(n[k] - 2)
                    if draw > highest:
                        arm, highest = k, draw
            reward = means[arm] + rng.standard_normal()
            n[arm] += 1
            deviation = reward - mean[arm]
            mean[arm] += deviation / n[arm]
            squares[arm] += deviation * (reward - mean[arm])
            if n[arm] > 2:
                scale[arm] = np.sqrt(squares[arm] / (n[arm] * (n[arm] - 2)))
            regret += best - means[arm]
        regrets[run] = regret


def numba_loop(means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    """Two threads without the GIL, each with its own generator."""
    shares = np.array_split(np.zeros(runs), THREADS)
    generators = np.random.default_rng(0).spawn(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda rng, out: _numba_runs(rng, means, horizon, out), generators, shares))
    return np.concatenate(shares)


def numpy_vectorised(means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    rng, rows = np.random.default_rng(0), np.arange(runs)
    n, mean, squares = np.zeros((3, runs, len(means)))
    for t in range(horizon):
        arms = np.full(runs, t % len(means))
        if t >= INITIAL_PULLS * len(means):
            arms = (mean + np.sqrt(squares / (n * (n - 2))) * rng.standard_t(n - 2)).argmax(1)
        rewards, pulled = means[arms] + rng.standard_normal(runs), (rows, arms)
        n[pulled] += 1
        deviations = rewards - mean[pulled]
        mean[pulled] += deviations / n[pulled]
        squares[pulled] += deviations * (rewards - mean[pulled])
    return n @ (means.max() - means)


def pymab_rust(means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    """The variance is known, which is less work."""
    import pymab

    result = pymab.Experiment(
        environment=pymab.BanditEnvironment(means=means),
        policies={"ts": pymab.policies.GaussianThompsonSamplingPolicy(n_arms=len(means))},
        config=pymab.ExperimentConfig(horizon=horizon, n_replicates=runs, seed=0, backend="rust"),
    ).run()
    return (means.max() - means)[result.actions[:, :, 0]].sum(1)


def bayesianbandits_agent(means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    """Its default normal-inverse-gamma prior, which is proper."""
    import bayesianbandits as bb

    rng, regrets = np.random.default_rng(0), np.zeros(runs)
    for run in range(runs):
        arms = [bb.Arm(k, learner=bb.NormalInverseGammaRegressor()) for k in range(len(means))]
        agent = bb.Agent(arms, bb.ThompsonSampling(), random_seed=run)
        for _ in range(horizon):
            (arm,) = agent.pull()
            agent.update(np.array([means[arm] + rng.standard_normal()]))
            regrets[run] += means.max() - means[arm]
    return regrets
