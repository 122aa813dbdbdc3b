"""Figure 1 of Honda and Takemura (AISTATS 2014): the prior decides Thompson sampling's regret."""

from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

# Read from their figure, which averages 20,000 runs, at t = 100 and t = 1,000.
PUBLISHED = {-0.5: (17.98, 24.56), 0.0: (18.89, 29.14), 0.5: (21.65, 46.54)}

arguments = options(__doc__, runs=20_000, horizon=10_000)
env = jb.envs.Gaussian(means=[1.0, 0.0], stds=[3.0, 0.3])
policies = {
    f"alpha = {alpha:g}": jb.policies.Thompson(jb.NormalInvChi2.noninformative(alpha))
    for alpha in PUBLISHED
}
ds = jb.run(policies, env, arguments.horizon, arguments.runs)

figure = Figure((10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
bound = {"Burnetas-Katehakis lower bound": jb.bounds.burnetas_katehakis(env)}
jb.plot.regret(ds, left, bounds=bound, log_time=True).set_title("Dots are the published values")
jb.plot.final_regret(ds, right).set_title("Rare runs that lose the best arm set the mean")

print(f"{'':14}{'t':>6}{'published':>11}{'ours':>8}")
for name, published in zip(policies, PUBLISHED.values(), strict=True):
    for t, value in zip((100, 1000), published, strict=True):
        ours = jb.summarize(ds, t=t).loc[name]
        print(f"{name:14}{t:6}{value:11.2f}{ours['mean']:8.2f} +- {ours['se']:.2f}")
        left.plot(t, value, "k.")
save(figure, arguments.out, __file__)
