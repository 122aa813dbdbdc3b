"""Simple regret of each acquisition function, and of random search, on the test functions."""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb
from jbandit.policies import BayesOpt, RandomSearch

arguments = options(__doc__, runs=16, horizon=40, functions=2)
FUNCTIONS = {
    "Branin": jb.envs.branin(),
    "Hartmann-3": jb.envs.hartmann3(),
    "Levy-4": jb.envs.levy(4),
    "Hartmann-6": jb.envs.hartmann6(),
    "Ackley-2": jb.envs.ackley(2),
    "Rosenbrock-2": jb.envs.rosenbrock(2),
}
policies = {
    "log expected improvement": BayesOpt(acquisition="ei"),
    "UCB": BayesOpt(acquisition="ucb"),
    "Thompson sampling": BayesOpt(acquisition="thompson"),
    "random search": RandomSearch(),
}

names = list(FUNCTIONS)[: arguments.functions]
n_columns = min(len(names), 3)
n_rows = -(-len(names) // n_columns)
figure = Figure((4 * n_columns, 3.6 * n_rows), layout="constrained")
for name, ax in zip(names, np.ravel(figure.subplots(n_rows, n_columns)), strict=False):
    ds = jb.run(policies, FUNCTIONS[name], arguments.horizon, arguments.runs)
    low, median, high = ds.simple_regret.quantile([0.25, 0.5, 0.75], "run").clip(1e-7)
    for i, policy in enumerate(policies):
        ax.semilogy(ds.t, median[i], label=policy)
        ax.fill_between(ds.t, low[i], high[i], alpha=0.2)
    ax.set(title=name, xlabel="evaluations", ylabel="simple regret: median and quartiles")
    print(name, jb.summarize(ds, "simple_regret")[["mean", "se", "q50"]].to_string(), sep="\n")
figure.axes[0].legend(fontsize="small")
save(figure, arguments.out, __file__)
