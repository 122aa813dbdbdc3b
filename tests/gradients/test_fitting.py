import jax
import numpy as np
import optax
import pytest
from scipy import optimize, special
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import jbandit as jb
from jbandit.policies import Thompson


def normal_problem(shift=0.0, scale=1.0):
    return jb.envs.FromPrior(jb.Normal(shift, scale**2, scale**2), 5)


def tuned(prior, env, **options):
    return jb.tune(Thompson(prior), env, 50, **{"steps": 40, "runs": 256, **options})


@pytest.mark.heavy
def test_tuning_beats_the_true_prior_from_a_hopeless_one_in_any_units():
    found = {}
    for shift, scale in [(0.0, 1.0), (3e5, 1e4)]:
        hopeless = jb.Normal(shift - 50 * scale, 1e-4 * scale**2, 1e-2 * scale**2)
        result = tuned(hopeless, normal_problem(shift, scale))
        found[scale] = result.regret_after / scale
    truth = jb.run(Thompson(jb.Normal(0.0, 1.0, 1.0)), normal_problem(), 50, 4096)
    assert found[1.0] < 0.85 * truth.cumulative_regret.sel(t=50).mean()
    assert found[1e4] == pytest.approx(found[1.0], rel=0.05)
    assert result.regret_before > 3 * result.regret_after
    assert list(result.history) == [
        "regret",
        "prior.mean",
        "prior.variance",
        "prior.noise_variance",
    ]
    assert len(result.history) == 40


@pytest.mark.parametrize("optimizer", [optax.sgd(1e6), optax.adamw(0.1)], ids=["wild", "adamw"])
def test_frozen_parameters_stay_and_positive_ones_stay_positive(optimizer):
    prior = jb.Normal(0.3, 0.7, 1.0)
    result = tuned(prior, normal_problem(), optimizer=optimizer, steps=3, frozen="variance")
    assert result.policy.prior.variance == prior.variance
    assert 0 < result.policy.prior.noise_variance < np.inf
    assert result.policy.prior.noise_variance != prior.noise_variance


def test_tune_says_what_is_wrong():
    with pytest.raises(ValueError, match=r"frozen names 'kappa', but .*'prior.mean'"):
        tuned(jb.Normal(0.0, 1.0, 1.0), normal_problem(), frozen=["kappa"])
    with pytest.raises(ValueError, match="no free parameter"):
        tuned(jb.Normal(0.0, 1.0, 1.0), normal_problem(), frozen="prior")
    with pytest.raises(ValueError, match="diverged at step 1"):
        tuned(jb.Normal(0.0, 1.0, 1.0), normal_problem(), optimizer=optax.sgd(np.nan))


def past_arms(truth, n_arms):
    rng = np.random.default_rng(0)
    unknowns = np.array(truth.sample(jax.random.key(1), n_arms), float)
    sizes = rng.integers(0, 40, n_arms)
    if isinstance(truth, jb.Beta):
        return [rng.random(n) < p for p, n in zip(unknowns, sizes, strict=True)]
    means, variances = (
        unknowns if unknowns.ndim == 2 else (unknowns, [truth.noise_variance] * n_arms)
    )
    return list(map(rng.normal, means, np.sqrt(variances), sizes))


@pytest.mark.parametrize(
    ("truth", "guess"),
    [
        (jb.NormalInvChi2(2e3, 3.0, 5.0, 1.5e6), jb.NormalInvChi2(0.0, 1.0, 1.0, 1.0)),
        (jb.Normal(-2e-3, 4e-6, 9e-6), jb.Normal(0.0, 1.0, 1.0)),
        (jb.Beta(2.0, 7.0), jb.Beta()),
    ],
)
def test_empirical_bayes_recovers_the_generating_prior(truth, guess):
    fitted = jb.fit_prior(guess, past_arms(truth, 2000))
    np.testing.assert_allclose(jax.tree.leaves(fitted), jax.tree.leaves(truth), rtol=0.1)


def test_the_fit_is_the_maximum_that_scipy_finds():
    arms = past_arms(jb.Beta(2.0, 7.0), 2000)
    ones, n = np.array([(arm.sum(), arm.size) for arm in arms]).T

    def surprise(x):
        return -(special.betaln(x[0] + ones, x[1] + n - ones) - special.betaln(*x)).sum()

    expected = optimize.minimize(surprise, [1, 1], method="Nelder-Mead").x
    tasks = [dict(enumerate(arms[:900])), dict(enumerate(arms[900:]))]
    np.testing.assert_allclose(jax.tree.leaves(jb.fit_prior(jb.Beta(), tasks)), expected, 1e-3)


def test_a_prior_for_each_arm_is_fitted_over_tasks():
    rng = np.random.default_rng(0)
    tasks = [
        [rng.normal(rng.normal(m), 1, rng.integers(1, 9)) for m in (-3, 5)] for _ in range(300)
    ]
    fitted = jb.fit_prior(jb.Normal([0.0, 0.0], 3.0, 1.0), tasks, frozen=["noise_variance"])
    np.testing.assert_allclose(jax.tree.leaves(fitted), [[-3, 5], [1, 1], [1, 1]], atol=0.3)
    labelled = [
        dict(list(zip("ab", task, strict=True))[:: (-1) ** i]) for i, task in enumerate(tasks)
    ]
    assert (
        jb.fit_prior(jb.Normal([0.0, 0.0], 3.0, 1.0), labelled, frozen=["noise_variance"]) == fitted
    )
    with pytest.raises(ValueError, match=r"shape \(3,\), but task 0 has 2 arms"):
        jb.fit_prior(jb.Normal([0.0, 0.0, 0.0], 1.0, 1.0), tasks)


def test_degenerate_rewards_give_a_finite_prior_or_an_error():
    guess = jb.NormalInvChi2(0.0, 1.0, 1.0, 1.0)
    with pytest.raises(ValueError, match="all 3, which leaves no variance"):
        jb.fit_prior(guess, [[3.0, 3.0], [3.0]])
    with pytest.raises(ValueError, match=r"rewards\[1\] must be finite"):
        jb.fit_prior(guess, [[3.0], [np.nan]])
    assert np.isfinite(jax.tree.leaves(jb.fit_prior(jb.Beta(), [[0] * 5, [0]]))).all()
    rng = np.random.default_rng(0)
    sales = rng.lognormal(3, 0.5, (40, 50)) * (rng.random((40, 50)) < 0.06)
    for rewards in ([[1.0] * 5, [2.0] * 3], [*sales, np.zeros(50)]):
        with pytest.raises(ValueError, match="diverges to a variance of 0"):
            jb.fit_prior(guess, rewards)


def test_a_kernel_is_fitted_as_scikit_learn_fits_it():
    rng = np.random.default_rng(0)
    x = rng.random((60, 2))
    exact = np.sin(6 * x[:, 0]) + np.cos(3 * x[:, 1])
    y = exact + 0.1 * rng.normal(size=60)
    theirs = GaussianProcessRegressor(1.0 * kernels.RBF([1.0, 1.0]) + kernels.WhiteKernel(0.1))
    expected = np.exp(theirs.fit(x, y).kernel_.theta) * [1e6, 1e-4, 1e4, 1e6]
    guess, options = jb.gp.SquaredExponential([1.0, 1.0]), {"mean": 0.0, "frozen": "mean"}
    fit = jb.gp.fit_kernel(guess, x * [1e-4, 1e4], 1e3 * y, **options)
    ours = [fit.kernel.variance, *fit.kernel.lengthscale, fit.noise_variance]
    np.testing.assert_allclose(ours, expected, rtol=2e-3)
    noise_free = jb.gp.fit_kernel(guess, x, exact, **options)
    np.testing.assert_allclose(noise_free.predict(x)[0], exact, atol=1e-2)
    with pytest.raises(ValueError, match="different values"):
        jb.gp.fit_kernel(guess, x, np.ones(60))
