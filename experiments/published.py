"""Published mean regrets, beside ours and its standard error.

Sources: Honda and Takemura (AISTATS 2014), Figure 1; Lattimore (COLT 2016), read from a figure;
Lattimore and Szepesvari, Bandit Algorithms, Experiment 36.1.
"""

import numpy as np
import pandas as pd
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb
from jbandit.policies import UCB1, Thompson

arguments = options(__doc__, runs=200_000)
UNEQUAL = jb.envs.Gaussian([1.0, 0.0], stds=[3.0, 0.3])
# Each study: a policy, an environment, and the published regret at each checkpoint.
STUDIES = {
    f"Honda and Takemura, alpha = {alpha:g}": (
        Thompson(jb.NormalInvChi2.noninformative(alpha)),
        UNEQUAL,
        {100: early, 1000: late},
    )
    for alpha, early, late in [(-0.5, 17.98, 24.56), (0.0, 18.89, 29.14), (0.5, 21.65, 46.54)]
} | {
    "Lattimore, UCB1": (UCB1(), jb.envs.Gaussian([0, -1, -1, -1, -1]), {1000: 46.83}),
    "Lattimore and Szepesvari, Thompson": (
        Thompson(jb.Normal.noninformative()),
        jb.envs.Gaussian([0.2, 0.0]),
        {2000: 29.9},
    ),
}

rows = {}
for name, (policy, env, published) in STUDIES.items():
    ds = jb.run(policy, env, max(published), arguments.runs, checkpoints=list(published))
    for t, value in published.items():
        ours = jb.summarize(ds, t=t).iloc[0]
        rows[f"{name}, t = {t}"] = {"published": value, "ours": ours["mean"], "se": ours["se"]}
table = pd.DataFrame(rows).T
print(table.round(2).to_string())

figure = Figure((8, 3.5), layout="constrained")
ax, percent = figure.subplots(), 100 * table.div(table["published"], axis=0)
ax.errorbar(percent["ours"] - 100, np.array(table.index), xerr=2 * percent["se"], fmt="o")
ax.axvline(0, color="0.5", linewidth=1)
ax.set(xlabel="ours less the published regret, %, with two of our standard errors")
ax.invert_yaxis()
save(figure, arguments.out, __file__)
