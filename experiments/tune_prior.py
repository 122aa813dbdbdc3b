"""Tune a poor prior by the gradient of regret, until it beats the true one."""

import numpy as np
import optax
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

arguments = options(__doc__, runs=1024, horizon=500, steps=150, grid=15)
truth = jb.Normal(mean=0.0, variance=1.0, noise_variance=1.0)
env, horizon = jb.envs.FromPrior(truth, n_arms=10), arguments.horizon

poor = jb.policies.Thompson(jb.Normal(mean=1.0, variance=0.02, noise_variance=5.0))
optimizer = optax.adam(optax.cosine_decay_schedule(0.15, arguments.steps), b2=0.9)
sizes = {"steps": arguments.steps, "runs": arguments.runs}
result = jb.tune(poor, env, horizon, optimizer=optimizer, frozen=["mean"], **sizes)
with_truth = jb.summarize(jb.run(jb.policies.Thompson(truth), env, horizon, 16 * arguments.runs))
print(result, f"The true prior has regret {with_truth['mean'].item():.4g}", sep="\n")

grid = {
    "variance": np.geomspace(0.01, 30, arguments.grid),
    "noise_variance": np.geomspace(0.03, 10, arguments.grid),
}
landscape = jb.sweep(
    lambda **variances: (jb.policies.Thompson(jb.Normal(1.0, **variances)), env),
    grid,
    horizon,
    arguments.runs,
    checkpoints=[horizon],
)

figure = Figure((10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(result.history["regret"], label="tuned prior, on each step's runs")
left.axhline(with_truth["mean"].item(), color="0.3", linestyle="--", label="true prior")
left.set(xlabel="gradient step", ylabel="mean cumulative regret")
left.legend()
jb.plot.heat_map(landscape, right).set_title("The path of tuning")
path = result.history["prior.variance"], result.history["prior.noise_variance"]
right.plot(*path, "w.-", markevery=[0, -1], markersize=12)
save(figure, arguments.out, __file__)
