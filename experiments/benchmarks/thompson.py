"""Time `jb.run(Thompson(), Gaussian(...))` beside its peers, in one process.

Arms have means evenly spaced on [0, 1] and unit noise. Speeds are in million pulls a second.
Needs the `benchmarks` extra.
"""

import numpy as np
import thompson_peers as peers
from plain_jax import plain_jax
from timing import main, peak_gigabytes, require_same_regret, row, timed

from jbandit import envs, policies, run

# (arms, runs, horizon). A horizon of 20 pulls an arm or more keeps the initial pulls, in which
# Numba draws nothing, to a fifth of the steps.
SIZES = [
    (10, 2048, 2000),
    (2, 4096, 2000),
    (3, 4096, 2000),
    (37, 512, 2000),
    (100, 256, 2000),
    (1000, 32, 20_000),
    (10, 1, 1_000_000),
    (10, 100_000, 100),
]
# With the number of runs that each can finish in a few seconds.
OTHERS = [
    (peers.numpy_vectorised, 2048),
    (plain_jax, 512),
    (peers.pymab_rust, 128),
    (peers.bayesianbandits_agent, 1),
]


def ours(means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    ds = run(policies.Thompson(), envs.Gaussian(means), horizon, runs, progress=False)
    return ds.cumulative_regret.values[0, :, -1]


def beside_numba() -> None:
    row("arms", "runs", "steps", "jbandit", "Numba", "ratio", "compiling, s", "regrets")
    for arms, runs, horizon in SIZES:
        study = (np.linspace(0, 1, arms), horizon, runs)
        mine, theirs = timed(ours, *study), timed(peers.numba_loop, *study)
        require_same_regret(mine.result, theirs.result)
        speeds = [runs * horizon / timing.seconds / 1e6 for timing in (mine, theirs)]
        regrets = f"{mine.result.mean():.1f}, {theirs.result.mean():.1f}"
        row(arms, runs, horizon, *speeds, speeds[0] / speeds[1], mine.compiling, regrets)


def beside_others() -> None:
    arms, our_runs, horizon = SIZES[0]
    means = np.linspace(0, 1, arms)
    our_speed = our_runs * horizon / timed(ours, means, horizon, our_runs).seconds
    row("peer", "runs", "speed", "ratio", "regret")
    for play, runs in OTHERS:
        theirs = timed(play, means, horizon, runs)
        speed = runs * horizon / theirs.seconds
        row(play.__name__, runs, speed / 1e6, our_speed / speed, theirs.result.mean())


def memory() -> None:
    ours(np.linspace(0, 1, 10), 1_000_000, 256)
    print(f"256 runs of a million steps: the process peaked at {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main(__doc__, {"numba": beside_numba, "others": beside_others, "memory": memory})
