"""Time sweeps, saving, and growth in each size, for default Thompson sampling."""

import tempfile
from typing import Any

import numpy as np
from timing import main, peak_gigabytes, row, timed

import jbandit as jb


def play(arms: int, runs: int, horizon: int, **options: Any) -> None:
    env = jb.envs.Gaussian(np.linspace(0, 1, arms))
    jb.run(jb.policies.Thompson(), env, horizon, runs, progress=False, **options)


def build(kappa: float, gap: float) -> tuple[jb.Policy, jb.Environment]:
    prior = jb.NormalInvChi2(0.0, kappa, 2.0, 1.0)
    return jb.policies.Thompson(prior), jb.envs.Gaussian(np.linspace(0, gap, 10))


def sweeps() -> None:
    grid = {"kappa": np.geomspace(0.1, 10, 10), "gap": np.linspace(0.1, 2, 10)}
    row("runs a cell", "steps", "100 cells, s", "one run call, s", "ratio")
    for runs, horizon in ((500, 1000), (130, 1000), (10, 10_000), (100, 200)):
        swept = timed(lambda r=runs, h=horizon: jb.sweep(build, grid, h, r, progress=False))
        whole = timed(lambda r=runs, h=horizon: jb.run(*build(1, 1), h, 100 * r, progress=False))
        row(runs, horizon, swept.seconds, whole.seconds, swept.seconds / whole.seconds)


def saving() -> None:
    def saved(*sizes: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            play(*sizes, folder=folder)

    row("runs", "steps", "plain, s", "with a folder, s", "ratio")
    for sizes in ((10, 4096, 10_000), (10, 40_000, 1000), (10, 200_000, 100)):
        pairs = [[timed(f, *sizes).seconds for f in (play, saved)] for _ in range(2)]
        plain, kept = np.min(pairs, 0)
        row(*sizes[1:], plain, kept, kept / plain)


def growth() -> None:
    row("arms", "runs", "steps", "seconds", "10 x arms", "10 x runs", "10 x steps")
    for sizes in ((10, 1024, 2000), (30, 300, 5000)):
        first = timed(play, *sizes).seconds
        larger = (sizes * (1 + 9 * np.eye(3, dtype=int))).tolist()
        row(*sizes, first, *(timed(play, *x).seconds / first for x in larger))


def memory() -> None:
    play(10, 1_000_000, 100, checkpoints=[100])
    print(f"A million runs of 100 steps: the process peaked at {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main(__doc__, {"sweeps": sweeps, "saving": saving, "growth": growth, "memory": memory})
