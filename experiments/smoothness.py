"""Rough against smooth objectives, under the right kernel and under one that is too smooth."""

import jax
import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

KERNELS = {
    "squared exponential": jb.gp.SquaredExponential(0.2),
    "Matern 5/2": jb.gp.Matern(2.5, 0.2),
    "Matern 1/2": jb.gp.Matern(0.5, 0.2),
}

arguments = options(__doc__, runs=64, horizon=2000, points=300)
x = np.linspace(0, 1, arguments.points)
priors = {name: jb.gp.FiniteGP(kernel, x, 0.025) for name, kernel in KERNELS.items()}
figure = Figure((13, 7), layout="constrained")
above, below = figure.subplots(2, 3, sharey="row")
for (name, truth), top, bottom in zip(priors.items(), above, below, strict=True):
    models = {"right kernel": truth, "squared exponential": priors["squared exponential"]}
    policies = {label: jb.policies.Thompson(model) for label, model in models.items()}
    ds = jb.run(policies, jb.envs.FromPrior(truth), arguments.horizon, arguments.runs)
    top.plot(x, truth.sample_mean(jax.random.key(0), 3).T, color="0.3", linewidth=0.8)
    top.set_title(f"Objectives from the {name} kernel")
    jb.plot.regret(ds, bottom, log_time=True, log_regret=True)
    print(name, jb.summarize(ds)[["mean", "se"]].join(jb.regret_exponent(ds)).round(2), sep="\n")
save(figure, arguments.out, __file__)
