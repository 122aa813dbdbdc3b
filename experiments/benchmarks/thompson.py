"""Time `jb.run(Thompson(), Gaussian(...))` beside its peers, in one process.

Arms have means evenly spaced on [0, 1] and unit noise. Needs the `benchmarks` extra.
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import peers

import jbandit as jb

Player = Callable[[np.ndarray, int, int], np.ndarray]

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
    (peers.plain_jax, 512),
    (peers.pymab_rust, 128),
    (peers.bayesianbandits_agent, 1),
]


class Timing(NamedTuple):
    pulls_per_second: float
    compiling: float  # what the first call took beyond a warm one
    regrets: np.ndarray


def ours(means: np.ndarray, horizon: int, runs: int) -> np.ndarray:
    ds = jb.run(jb.policies.Thompson(), jb.envs.Gaussian(means), horizon, runs, progress=False)
    return ds.cumulative_regret.values[0, :, -1]


def measure(play: Player, arms: int, runs: int, horizon: int, repeats: int = 3) -> Timing:
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        regrets = np.asarray(play(np.linspace(0, 1, arms), horizon, runs))
        seconds.append(time.perf_counter() - start)
    return Timing(runs * horizon / min(seconds[1:]), seconds[0] - min(seconds[1:]), regrets)


def beside_numba() -> None:
    print("| arms | runs | steps | jbandit | Numba | ratio | compiling, s | regrets |")
    for size in SIZES:
        mine, theirs = measure(ours, *size), measure(peers.numba_loop, *size)
        difference = mine.regrets.mean() - theirs.regrets.mean()
        error = np.sqrt((mine.regrets.var() + theirs.regrets.var()) / len(mine.regrets))
        if len(mine.regrets) > 1 and abs(difference) > 4 * error:
            raise SystemExit(f"regrets differ by {difference:.3g} +- {error:.2g} at {size}")
        cells = [
            *(f"{number:,}" for number in size),
            *(f"{timing.pulls_per_second / 1e6:.3g}" for timing in (mine, theirs)),
            f"{mine.pulls_per_second / theirs.pulls_per_second:.1f}",
            f"{mine.compiling:.1f}",
            f"{mine.regrets.mean():.1f}, {theirs.regrets.mean():.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def beside_others() -> None:
    arms, _, horizon = SIZES[0]
    mine = measure(ours, *SIZES[0])
    print("| peer | runs | speed | jbandit's ratio | regret |")
    for play, runs in OTHERS:
        speed, _, regrets = measure(play, arms, runs, horizon, repeats=1)
        cells = f"{speed / 1e6:.2g} | {mine.pulls_per_second / speed:,.0f} | {regrets.mean():.1f}"
        print(f"| {play.__name__} | {runs} | {cells} |", flush=True)


def memory() -> None:
    ours(np.linspace(0, 1, 10), 1_000_000, 256)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    print(f"256 runs of a million steps: the process peaked at {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parts = {"memory": memory, "numba": beside_numba, "others": beside_others}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="numba")
    part = parts[parser.parse_args().part]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; speeds in million pulls/s")
    jb.run  # noqa: B018  Importing is not compiling.
    part()
