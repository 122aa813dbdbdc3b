"""The belief about a normal distribution's mean and variance, as observations arrive."""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

TRUE_MEAN, TRUE_VARIANCE = 3.0, 4.0
COUNTS = np.array([0, 5, 30, 300])

arguments = options(__doc__, seed=0)
rewards = np.random.default_rng(arguments.seed).normal(TRUE_MEAN, TRUE_VARIANCE**0.5, COUNTS[-1])
prior = jb.NormalInvChi2(mean=0.0, kappa=1.0, nu=5.0, variance=1.5)

# One masked update gives the posterior after every number of observations at once.
n = np.arange(len(rewards) + 1)
history = prior.update_batch(rewards[:, None], mask=n[1:, None] <= n)
snapshots = prior.update_batch(rewards[:, None], mask=n[1:, None] <= COUNTS)

figure = Figure((13, 4), layout="constrained")
joint, *marginals = figure.subplots(1, 3)
jb.plot.posterior(snapshots, joint, labels=[f"{count} observations" for count in COUNTS])
joint.plot(TRUE_MEAN, TRUE_VARIANCE, "k+")
joint.set_title("50% and 95% credible regions, and the truth (+)")
parts = [
    ("mean", history.mean_marginal, TRUE_MEAN),
    ("variance", history.variance_marginal, TRUE_VARIANCE),
]
for ax, (name, marginal, truth) in zip(marginals, parts, strict=True):
    low, high = marginal.interval(0.95)
    ax.plot(n, marginal.quantile(0.5))
    ax.fill_between(n, low, high, alpha=0.2)
    ax.axhline(truth, color="k", linestyle=":")
    ax.set(xlabel="observations", ylabel=name, xscale="symlog", xlim=(0, n[-1]))
    ax.set_title("Median and 95% interval")
    print(f"{name}: truth {truth}, final 95% interval {low[-1]:.2f} to {high[-1]:.2f}")
save(figure, arguments.out, __file__)
