"""Each link from regret to its bound, for draws from a GP and for functions of known norm."""

import numpy as np
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

arguments = options(__doc__, runs=100, horizon=1000, points=200)
gp = jb.gp.FiniteGP(jb.gp.SquaredExponential(0.2), np.linspace(0, 1, arguments.points), 0.025)
studies = {
    "GP-UCB on draws from the GP": (jb.policies.GPUCB(gp), jb.envs.FromPrior(gp)),
    "IGP-UCB on functions of norm 2": (jb.policies.IGPUCB(gp, 2.0), jb.envs.RKHS(gp, 2.0)),
}
figure = Figure((11, 4.4), layout="constrained")
for (title, (policy, env)), ax in zip(studies.items(), figure.subplots(1, 2), strict=True):
    ds = jb.run({"regret": policy}, env, arguments.horizon, arguments.runs, record=jb.proof.RECORD)
    print(
        title,
        jb.proof.check(ds, policy, env).loc["regret"].round(3).to_string(),
        sep="\n",
    )

    bound = jb.proof.regret_bound(policy, env, arguments.horizon)
    gain = ds.information_gain.mean("run").values[0]
    own = np.sqrt(bound.factor[ds.t - 1] * ds.t.values * gain)
    curves = {bound.formula: bound, "with the runs' mean I for gamma_T": lambda _, own=own: own}
    jb.plot.regret(ds, ax, band="runs", bounds=curves, log_time=True, log_regret=True)
    ax.set_title(title)
save(figure, arguments.out, __file__)
