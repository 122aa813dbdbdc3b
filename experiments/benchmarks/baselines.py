"""Time the baselines through `jb.run` on 10 arms, beside their peers, in million pulls a second.

Needs the `benchmarks` extra.
"""

from functools import partial
from typing import Any

import baseline_peers as peers
import numpy as np
from timing import main, require_same_regret, row, timed

import jbandit as jb
from jbandit import policies

HORIZON, RUNS = 2000, 4096
NORMAL = jb.envs.Gaussian(np.linspace(0, 1, 10))
BINARY = jb.envs.Bernoulli(np.linspace(0.05, 0.5, 10))
STANDARD = jb.Normal(0.0, 1.0, 1.0)


def ours(policy: jb.Policy, env: jb.Environment, runs: int) -> tuple[float, np.ndarray]:
    timing = timed(lambda: jb.run(policy, env, HORIZON, runs, progress=False))
    return runs * HORIZON / timing.seconds / 1e6, timing.result.cumulative_regret.values[0, :, -1]


def beside(name: str, policy: jb.Policy, env: Any, runs: int, others: dict[str, Any]) -> None:
    """The first of the others plays the very same policy. Each comes with its number of runs."""
    speed, regrets = ours(policy, env, runs)
    for i, (peer, (play, their_runs)) in enumerate(others.items()):
        theirs = timed(play, HORIZON, their_runs)
        if not i:
            require_same_regret(regrets, theirs.result)
        their_speed = their_runs * HORIZON / theirs.seconds / 1e6
        row(name, speed, peer, their_speed, speed / their_speed)


def loops() -> None:
    row("policy", "jbandit", "peer", "its speed", "ratio")
    for name, policy, env, kind in [
        ("UCB1", policies.UCB1(), NORMAL, peers.UCB1),
        ("Thompson, Normal", policies.Thompson(STANDARD), NORMAL, peers.NORMAL),
        ("Thompson, Beta", policies.Thompson(jb.Beta()), BINARY, peers.BETA),
    ]:
        others = {"Numba": (peers.numba_loop, RUNS), "pymab": (peers.pymab_rust, 32)}
        others |= {} if kind == peers.NORMAL else {"SMPyBandits": (peers.smpybandits, 4)}
        means = env.exact_means()
        beside(
            name,
            policy,
            env,
            RUNS,
            {x: (partial(f, kind, means), n) for x, (f, n) in others.items()},
        )


def vectorised() -> None:
    row("policy", "jbandit", "peer", "its speed", "ratio")
    for name, policy, env, score, runs in [
        ("Bayes-UCB, noninformative", policies.BayesUCB(), NORMAL, peers.bayes_ucb_t, 128),
        ("Bayes-UCB, Beta", policies.BayesUCB(jb.Beta()), BINARY, peers.bayes_ucb_beta, 64),
        ("KL-UCB", policies.KLUCB(), BINARY, peers.kl_ucb, 1024),
        (
            "IDS, Normal",
            policies.InformationDirected(STANDARD),
            NORMAL,
            peers.information_directed,
            32,
        ),
    ]:
        play = partial(peers.numpy_loop, score, env is BINARY, env.exact_means())
        beside(name, policy, env, runs, {"NumPy and SciPy": (play, runs)})
    others = {
        "NumPy": (partial(peers.linear_numpy, 10, 10), 512),
        "bayesianbandits": (partial(peers.linear_bayesianbandits, 10, 10), 1),
    }
    beside(
        "linear Thompson", policies.Thompson(jb.LinearModel()), jb.envs.Linear(10, 10), 512, others
    )


def every_policy() -> None:
    default = ours(policies.Thompson(), NORMAL, 2048)[0]
    row("policy", "speed", "time over default Thompson's")
    names = (
        "Uniform Greedy EpsilonGreedy Softmax ExploreThenCommit SequentialHalving UCB1Normal CHK"
    )
    names += " UCBV MOSS IMED EXP3 TaperedThompson TopTwoThompson"
    every = {name: getattr(policies, name)() for name in names.split()}
    every["Discounted Thompson"] = policies.Discounted(policies.Thompson(), 0.999)
    every["SlidingWindow Thompson"] = policies.SlidingWindow(policies.Thompson(), 500)
    for name, policy in every.items():
        speed = ours(policy, BINARY if policy.reward_domain else NORMAL, 2048)[0]
        row(name, speed, default / speed)


if __name__ == "__main__":
    main(__doc__, {"loops": loops, "vectorised": vectorised, "policies": every_policy})
