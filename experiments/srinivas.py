"""Srinivas et al.'s synthetic experiment (2010), with every GP policy.

Objectives are drawn from the model: a squared exponential of lengthscale 0.2 on 1,000 points, with
noise variance 0.025. They ran GP-UCB with beta divided by 5, which voids their theorem.
"""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

arguments = options(__doc__, runs=30, horizon=1000, points=1000)
gp = jb.gp.FiniteGP(jb.gp.SquaredExponential(0.2), np.linspace(0, 1, arguments.points), 0.025)
policies = {
    "GP-UCB, beta / 5": jb.policies.GPUCB(gp, beta_scale=0.2),
    "GP-UCB": jb.policies.GPUCB(gp),
    "IRGP-UCB": jb.policies.IRGPUCB(gp),
    "Thompson": jb.policies.Thompson(gp),
    "PIMS": jb.policies.PIMS(gp),
    "expected improvement": jb.policies.ExpectedImprovement(gp),
    "probability of improvement": jb.policies.ProbabilityOfImprovement(gp),
    "largest mean": jb.policies.GPUCB(gp, beta=0),
    "largest variance": jb.policies.MaxVariance(gp),
}
ds = jb.run(policies, jb.envs.FromPrior(gp), arguments.horizon, arguments.runs)
ds["average_regret"] = ds.cumulative_regret / ds.t

print(jb.summarize(ds)[["mean", "se", "q50"]].join(jb.regret_exponent(ds)).round(2))
figure = Figure((12, 4.8), layout="constrained")
for metric, ax in zip(
    ["average_regret", "recommendation_regret"], figure.subplots(1, 2), strict=True
):
    jb.plot.regret(ds, ax, metric=metric, band=None, log_time=True, log_regret=True)
jb.plot.shared_legend(figure, ncols=5)
save(figure, arguments.out, __file__)
