"""The bracket on gamma_T by kernel and dimension, beside the known rates of growth.

The rates are asymptotic upper bounds for a continuum. On finitely many points gamma_T ends up
growing like log T, once every point has been seen.
"""

import functools

from common import options, save
from matplotlib.figure import Figure
from scipy.stats import qmc

import jbandit as jb

KERNELS = {
    "linear: d log T": (jb.gp.Linear(), jb.gp.rates.linear),
    "squared exponential: (log T)^(d+1)": (
        jb.gp.SquaredExponential(0.5),
        jb.gp.rates.squared_exponential,
    ),
    "Matern 5/2: T^(d/(5+d))": (jb.gp.Matern(2.5, 0.5), jb.gp.rates.matern),
}

arguments = options(__doc__, horizon=1000, points=1000)
figure = Figure((14, 4.4), layout="constrained")
for (name, (kernel, rate)), ax in zip(KERNELS.items(), figure.subplots(1, 3), strict=True):
    for d in (1, 2, 3):
        points = qmc.Halton(d, scramble=False).random(arguments.points)
        gamma = jb.gp.max_information_gain(kernel, points, 0.025, arguments.horizon)
        jb.plot.bracket(
            gamma, ax, label=f"d = {d}", rates={"its rate": functools.partial(rate, d=d)}
        )
        print(f"{name.split(':')[0]}, d = {d}: {gamma.lower[-1]:.2f} to {gamma.upper[-1]:.2f}")
    ax.set_title(name)
save(figure, arguments.out, __file__)
