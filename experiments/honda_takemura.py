"""Figure 1 of Honda and Takemura (AISTATS 2014): the prior decides Thompson sampling's regret."""

from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

arguments = options(__doc__, runs=20_000, horizon=10_000)
env = jb.envs.Gaussian(means=[1.0, 0.0], stds=[3.0, 0.3])
policies = {
    f"alpha = {alpha:g}": jb.policies.Thompson(jb.NormalInvChi2.noninformative(alpha))
    for alpha in (-0.5, 0.0, 0.5)
}
ds = jb.run(policies, env, arguments.horizon, arguments.runs)

figure = Figure((10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
bound = {"Burnetas-Katehakis lower bound": jb.bounds.burnetas_katehakis(env)}
jb.plot.regret(ds, left, bounds=bound, log_time=True)
jb.plot.final_regret(ds, right).set_title("Rare runs that lose the best arm set the mean")

print(jb.summarize(ds)[["mean", "se", "q50", "wrong_arm"]].round(3))
save(figure, arguments.out, __file__)
