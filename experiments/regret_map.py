"""Map Thompson sampling's regret over its prior's parameters, and over the gap between two arms."""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

arguments = options(__doc__, runs=1000, horizon=1000, grid=13)
STDS = [3.0, 0.3]


def by_prior(kappa: float, variance: float) -> tuple[jb.Policy, jb.Environment]:
    prior = jb.NormalInvChi2(mean=0.0, kappa=kappa, nu=2.0, variance=variance)
    return jb.policies.Thompson(prior), jb.envs.Gaussian([1.0, 0.0], STDS)


def by_gap(gap: float, alpha: float) -> tuple[jb.Policy, jb.Environment]:
    prior = jb.NormalInvChi2.noninformative(alpha)
    return jb.policies.Thompson(prior), jb.envs.Gaussian([gap, 0.0], STDS)


n = arguments.grid
sweeps = [
    (by_prior, {"kappa": np.geomspace(0.01, 100, n), "variance": np.geomspace(0.01, 100, n)}),
    (by_gap, {"gap": np.geomspace(0.02, 10, n), "alpha": np.linspace(-2, 1, 7)}),
]
figure = Figure((11, 4), layout="constrained")
for ax, (build, grid) in zip(figure.subplots(1, 2), sweeps, strict=True):
    ds = jb.sweep(build, grid, arguments.horizon, arguments.runs, checkpoints=[arguments.horizon])
    jb.plot.heat_map(ds, ax)
    table = jb.summarize(ds).sort_values("mean")[["mean", "se"]]
    print("The least and the most regret", table.iloc[[0, -1]].round(2), sep="\n")
figure.suptitle("Two arms, of which the better is ten times as noisy")
save(figure, arguments.out, __file__)
