"""Which insurance plan leads to the most doctor's visits? A bandit on resampled real outcomes.

The data are the public-domain extract of the RAND Health Insurance Experiment that statsmodels
ships. An arm is a coinsurance rate and a reward is one person's outpatient visits: a skewed count,
often 0, which is far from the normal model that these policies assume. Needs the `experiments`
extra.
"""

import numpy as np
from common import options, save
from matplotlib.figure import Figure
from statsmodels.datasets import randhie

import jbandit as jb

arguments = options(__doc__, runs=2_000, horizon=20_000)
people = randhie.load_pandas().data.sort_values("lncoins")
people["plan"] = [f"{rate:.0f}% coinsurance" for rate in np.expm1(people["lncoins"])]
env = jb.envs.Empirical.from_dataframe(people, arm="plan", reward="mdvis")
policies = {
    "Thompson": jb.policies.Thompson(),
    "CHK": jb.policies.CHK(),
    "UCB1-Normal": jb.policies.UCB1Normal(),
    "UCB1, unit scale": jb.policies.UCB1(),
    "UCB1, pooled scale": jb.policies.UCB1(scale=people["mdvis"].std()),
}
ds = jb.run(policies, env, arguments.horizon, arguments.runs)

print(people.groupby("plan", sort=False)["mdvis"].agg(["size", "mean", "std"]).round(2))
print(jb.summarize(ds).round(3).to_string())
figure = Figure((14, 4.2), layout="constrained")
draw = (jb.plot.regret, jb.plot.final_regret, jb.plot.pulls)
for plot, ax in zip(draw, figure.subplots(1, 3), strict=True):
    plot(ds, ax)
save(figure, arguments.out, __file__)
