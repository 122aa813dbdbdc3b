"""The baselines by other means. Each returns the final regret of every run."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from scipy import special

UCB1, NORMAL, BETA = range(3)
N_DRAWS = 256


@functools.cache
def _numba_runs(policy: int) -> Any:
    """`policy` is compiled in, so its branches cost nothing."""

    @numba.njit(nogil=True)
    def play(rng: Any, means: np.ndarray, horizon: int, regrets: np.ndarray) -> None:
        for run in range(len(regrets)):
            n, total, centre, width = np.zeros((4, len(means)))
            width[:] = 1.0 if policy == NORMAL else 1e30
            for t in range(horizon):
                arm, highest, root = 0, -np.inf, np.sqrt(2 * np.log(t + 1e-9 + (t == 0))) + 1e-9
                for k in range(len(means)):
                    if policy == BETA:
                        score = rng.beta(1 + total[k], 1 + n[k] - total[k])
                    else:
                        score = centre[k] + width[k] * (
                            root if policy == UCB1 else rng.standard_normal()
                        )
                    if score > highest:
                        arm, highest = k, score
                n[arm] += 1
                total[arm] += (
                    rng.random() < means[arm]
                    if policy == BETA
                    else means[arm] + rng.standard_normal()
                )
                weight = n[arm] + (policy == NORMAL)
                centre[arm], width[arm] = total[arm] / weight, 1 / np.sqrt(weight)
            regrets[run] = (n * (means.max() - means)).sum()

    return play


def numba_loop(policy: int, means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    shares, generators = np.array_split(np.zeros(runs), 2), np.random.default_rng(0).spawn(2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(_numba_runs(policy), generators, [means] * 2, [horizon] * 2, shares))
    return np.concatenate(shares)


def pymab_rust(policy: int, means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    import pymab

    name = ["UCBPolicy", "GaussianThompsonSamplingPolicy", "BernoulliThompsonSamplingPolicy"][
        policy
    ]
    rewards = pymab.BernoulliReward() if policy == BETA else pymab.GaussianReward()
    result = pymab.Experiment(
        environment=pymab.BanditEnvironment(means, rewards),
        policies={"policy": getattr(pymab.policies, name)(n_arms=len(means))},
        config=pymab.ExperimentConfig(horizon=horizon, n_replicates=runs, seed=0, backend="rust"),
    ).run()
    return (means.max() - means)[result.actions[:, :, 0]].sum(1)


def smpybandits(policy: int, means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    """Its policies in a bare loop, which is faster than its own runner."""
    special.btdtri = special.betaincinv  # the old name, which it imports
    from SMPyBandits import Policies

    rng, regrets = np.random.default_rng(0), np.zeros(runs)
    for run in range(runs):
        player = (Policies.Thompson if policy == BETA else Policies.UCB)(len(means))
        player.startGame()
        for _ in range(horizon):
            arm = player.choice()
            player.getReward(
                arm, float(rng.random() < means[arm]) if policy == BETA else rng.normal(means[arm])
            )
            regrets[run] += means.max() - means[arm]
    return regrets


def numpy_loop(
    score: Callable[..., np.ndarray], is_binary: bool, means: np.ndarray, horizon: int, runs: int
) -> np.ndarray:
    """Vectorised over runs. `score` takes a generator, t, the counts, the sums and the squares."""
    rng, rows = np.random.default_rng(0), np.arange(runs)
    n, total, squares = np.zeros((3, runs, len(means)))
    for t in range(horizon):
        with np.errstate(all="ignore"):
            arms = (score(rng, t, n, total, squares) + 1e-12 * rng.random(n.shape)).argmax(1)
        rewards = (
            rng.random(runs) < means[arms] if is_binary else means[arms] + rng.standard_normal(runs)
        )
        n[rows, arms] += 1
        total[rows, arms] += rewards
        squares[rows, arms] += 1.0 * rewards**2
    return n @ (means.max() - means)


def bayes_ucb_beta(rng: Any, t: int, n: np.ndarray, total: np.ndarray, _: Any) -> np.ndarray:
    return special.betainccinv(1 + total, 1 + n - total, 1 / max(t + 1, 2))


def bayes_ucb_t(rng: Any, t: int, n: np.ndarray, total: np.ndarray, squares: Any) -> np.ndarray:
    if n.min() < 4:
        return -n
    scale = np.sqrt((squares - total**2 / n) / (n * (n - 2)))
    return total / n - scale * special.stdtrit(n - 2, 1 / (t + 1))


def kl_ucb(rng: Any, t: int, n: np.ndarray, total: np.ndarray, _: Any) -> np.ndarray:
    """Five of Newton's steps from above, which is about as precise as float32."""
    if n.min() < 1:
        return -n
    p, budget = np.clip(total / n, 1e-12, 1 - 1e-9), np.log(t) / n
    entropy = special.entr(p) + special.entr(1 - p)
    q = np.minimum(p + np.sqrt(budget / 2), -np.expm1(-(budget + entropy) / (1 - p)))
    q = np.minimum(q, 1 - 1e-12)
    for _ in range(5):
        miss = -p * np.log(q) - (1 - p) * np.log1p(-q) - entropy - budget
        q = np.minimum(q - miss * q * (1 - q) / (q - p), 1 - 1e-12)
    return q


def information_directed(rng: Any, t: int, n: np.ndarray, total: np.ndarray, _: Any) -> np.ndarray:
    """Under the prior N(0, 1), with unit noise, drawing in float32."""
    noise = rng.standard_normal((*n.shape, N_DRAWS), np.float32)
    draws = (total / (n + 1))[..., None].astype("f") + (n[..., None] + 1).astype(
        "f"
    ) ** -0.5 * noise
    shortfalls = draws.max(1, keepdims=True) - draws
    wins, regret = (shortfalls == 0).astype("f"), shortfalls.mean(2)
    shifts = wins @ (draws - draws.mean(2, keepdims=True)).swapaxes(1, 2)
    v = (shifts**2 / np.maximum(wins.sum(2, keepdims=True), 1)).sum(1) / N_DRAWS
    more_regret, more_v = regret[..., None] - regret[:, None], v[..., None] - v[:, None]
    share = np.nan_to_num(regret[:, None] / more_regret - 2 * v[:, None] / more_v).clip(0, 1)
    ratio = (regret[:, None] + share * more_regret) ** 2 / (v[:, None] + share * more_v + 1e-30)
    first, second = np.divmod(ratio.reshape(len(n), -1).argmin(1), n.shape[1])
    arms = np.where(rng.random(len(n)) < share[np.arange(len(n)), first, second], first, second)
    return np.eye(n.shape[1])[arms]


def linear_numpy(n_arms: int, d: int, horizon: int, runs: int) -> np.ndarray:
    """The default `LinearModel`, with the same square-root update: no factoring at any step."""
    rng, rows = np.random.default_rng(0), np.arange(runs)
    truth, weights = rng.standard_normal((runs, d, 1)), np.zeros((runs, d, 1))
    root, squares, regrets = np.tile(np.eye(d), (runs, 1, 1)), np.full((runs, 1, 1), 2.0), 0.0
    for t in range(horizon):
        contexts = rng.standard_normal((runs, n_arms, d)) / np.sqrt(d)
        sigma = np.sqrt(squares / rng.chisquare(2 + t, squares.shape))
        drawn = weights + sigma * (root @ rng.standard_normal(weights.shape))
        means, arms = (contexts @ truth)[..., 0], (contexts @ drawn)[..., 0].argmax(1)
        regrets += means.max(1) - means[rows, arms]
        x, rewards = contexts[rows, arms, None], means[rows, arms] + rng.standard_normal(runs)
        u = x @ root
        deviation = np.sqrt(1 + u @ u.swapaxes(1, 2))
        gain = root @ u.swapaxes(1, 2) / deviation
        surprise = (rewards[:, None, None] - x @ weights) / deviation
        weights += gain * surprise
        squares += surprise**2
        root -= gain * (u / (deviation + 1))
    return np.asarray(regrets)


def linear_bayesianbandits(n_arms: int, d: int, horizon: int, runs: int) -> np.ndarray:
    """One shared regressor, with its default prior."""
    import bayesianbandits as bb

    rng, regrets = np.random.default_rng(0), np.zeros(runs)
    for run in range(runs):
        truth, model = rng.standard_normal(d), bb.NormalInverseGammaRegressor(random_state=run)
        for _ in range(horizon):
            contexts = rng.standard_normal((n_arms, d)) / np.sqrt(d)
            means, arm = contexts @ truth, model.sample(contexts).argmax()
            model.partial_fit(contexts[[arm]], means[[arm]] + rng.standard_normal())
            regrets[run] += means.max() - means[arm]
    return regrets
