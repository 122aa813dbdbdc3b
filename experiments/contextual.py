"""Learn to read scikit-learn's handwritten digits, told only whether each guess was right."""

from common import options, save
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import jbandit as jb
from jbandit.policies import BayesUCB, LinUCB, Thompson

arguments = options(__doc__, runs=32, horizon=5000)
env = jb.envs.Classification(*load_digits(return_X_y=True))
prior = jb.LinearModel(kappa=30.0, variance=0.05)
policies = {
    "linear Thompson": Thompson(prior),
    "linear Thompson, default prior": Thompson(jb.LinearModel()),
    "linear Bayes-UCB": BayesUCB(prior),
    "LinUCB": LinUCB(alpha=0.3, ridge=30.0),
    "Thompson, without the context": Thompson(jb.Beta()),
}
ds = jb.run(policies, env, arguments.horizon, arguments.runs)
print(jb.summarize(ds)[["mean", "se", "difference", "low", "high"]].round(1).to_string())

figure = Figure((6.5, 4), layout="constrained")
jb.plot.regret(ds, figure.subplots()).set_ylabel("mean number of mistakes")
save(figure, arguments.out, __file__)
