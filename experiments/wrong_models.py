"""What it costs to assume the variance, and what heavy tails do to a normal model."""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb
from jbandit.policies import CHK, UCB1, Thompson

arguments = options(__doc__, runs=2000, horizon=5000)
MEANS = np.array([1.0, 0.7, 0.5, 0.2, 0.0])
POLICIES = {
    "Thompson, unknown variance": Thompson(),
    "Thompson, variance taken for 1": Thompson(jb.Normal.noninformative(1.0)),
    "CHK, unknown variance": CHK(),
    "UCB1, variance taken for 1": UCB1(),
}
PANELS = [
    (
        "true deviation of normal rewards",
        np.geomspace(0.1, 5, 9),
        lambda x: jb.envs.Gaussian(MEANS, x),
    ),
    (
        "degrees of freedom of t rewards",
        np.geomspace(1.3, 30, 9),
        lambda x: jb.envs.StudentT(MEANS, 1, x),
    ),
]

figure = Figure((10, 4), layout="constrained")
for ax, (label, values, env) in zip(figure.subplots(1, 2), PANELS, strict=True):
    sizes = (arguments.horizon, arguments.runs)
    ds = jb.sweep(
        lambda x, env=env: (POLICIES, env(x)), {"x": values}, *sizes, checkpoints=sizes[:1]
    )
    jb.plot.by_parameter(ds, ax).set(xlabel=label, yscale="log")
    ax.tick_params("x", which="minor", labelbottom=False)
    means = jb.summarize(ds)["mean"].unstack(0).rename(columns="{:.2g}".format)
    print(means.rename_axis(columns=label, index=None).round().to_string(), end="\n\n")
jb.plot.shared_legend(figure)
save(figure, arguments.out, __file__)
