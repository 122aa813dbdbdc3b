"""Why continuity alone gives no rate: a smooth function can hide a peak as narrow as it likes.

A model that is too smooth takes a narrow peak for noise. One that is rough enough finds it, but
only by a search whose length grows as the peak narrows.
"""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

NOISE, CENTRE, WIDTHS = 0.01, 0.37, (0.2, 0.02, 0.005)

arguments = options(__doc__, runs=30, horizon=500, points=1000)
x = np.linspace(0, 1, arguments.points)
policies = {
    f"GP-UCB, lengthscale {scale}": jb.policies.GPUCB(
        jb.gp.FiniteGP(jb.gp.SquaredExponential(scale), x, NOISE)
    )
    for scale in (0.2, 0.02, 0.005)
}
figure = Figure((13, 6), layout="constrained")
above, below = figure.subplots(2, 3, sharey="row", height_ratios=(1, 2.5))
for width, top, bottom in zip(WIDTHS, above, below, strict=True):
    env = jb.envs.needle(x, CENTRE, width, NOISE)
    ds = jb.run(policies, env, arguments.horizon, arguments.runs)
    top.plot(x, env.means, "k")
    top.set_title(f"A peak of half-width {width}")
    jb.plot.regret(ds, bottom)
    print(f"width {width}", jb.summarize(ds)[["mean", "se"]].round(1), sep="\n")
save(figure, arguments.out, __file__)
