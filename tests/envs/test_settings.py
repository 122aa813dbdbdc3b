import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jbandit as jb
from jbandit import envs


class FirstArm(jb.policies.Uniform):
    def score(self, key, state, context=None):
        return -jnp.arange(len(state.rewards.count))


def test_skewed_rewards_have_their_distributions(key):
    def rewards(env):
        return np.asarray(jb.simulate(key, FirstArm(), env, 20_000).rewards)

    assert (
        stats.kstest(rewards(envs.StudentT([1, 0], 2, 1.5)), stats.t(1.5, 1, 2).cdf).pvalue > 1e-3
    )
    log_normal = stats.lognorm(np.log(1 + 9 / 4) ** 0.5, scale=2 / (1 + 9 / 4) ** 0.5)
    assert (log_normal.mean(), log_normal.std()) == pytest.approx((2, 3))
    inflated = envs.ZeroInflated(envs.LogNormal([2, 1], 3), [0.75, 0.2])
    paid = rewards(inflated)
    assert (rewards(envs.ZeroInflated(inflated, 0.6)) == 0).mean() == pytest.approx(0.9, abs=0.01)
    assert (paid == 0).mean() == pytest.approx(0.75, abs=0.012)
    assert stats.kstest(paid[paid > 0], log_normal.cdf).pvalue > 1e-3
    np.testing.assert_allclose(
        [inflated.gaps[0], inflated.stds[0] ** 2], [0.3, 13 / 4 - 1 / 4], 1e-6
    )


def test_standard_deviations():
    heavy = envs.StudentT([0, 1], 2, [5, 2])
    np.testing.assert_allclose(heavy.stds, stats.t([5, 2], 0, 2).std(), 1e-6)
    np.testing.assert_allclose(envs.Bernoulli([0.2, 1]).stds, [0.4, 0], 1e-6)


def test_linear_contexts_have_unit_length_and_the_noise_its_deviation(key):
    env, keys = envs.Linear(2, 4, std=3.0), jax.random.split(key, 5000)

    def step(key):
        weights, x = env.draw(key), env.context(jax.random.fold_in(key, 1), jnp.zeros(4))
        noise = env.reward(jax.random.fold_in(key, 2), weights, 1, x) - x[1] @ weights
        return weights, x, noise

    found = [np.std(x) for x in jax.jit(jax.vmap(step))(keys)]
    np.testing.assert_allclose(found, [1, 0.5, 3], rtol=0.03)


def test_a_function_has_noise_of_its_deviation(key):
    env = envs.Function(jnp.sum, [(0, 1)], 0.0, std=3.0, minimize=True)
    reward = jax.jit(jax.vmap(lambda key: env.reward(key, None, jnp.ones(1))))
    assert stats.kstest(reward(jax.random.split(key, 5000)), stats.norm(-1, 3).cdf).pvalue > 1e-3


def test_regret_is_against_the_best_arm_of_each_step(key):
    env = envs.Switching([envs.Gaussian([1, 0], 0), envs.Gaussian([0, 1], 0)], after=[50])
    trace = jb.simulate(key, FirstArm(), env, 100)
    assert trace.regret.tolist() == [0] * 50 + [1] * 50 == (1 - trace.rewards).tolist()


def test_drifting_means_walk():
    ds = jb.run(
        FirstArm(), envs.Drifting([0, 0], 0.1, reversion=0.05), 30, 20_000, checkpoints=[30]
    )
    variances = 2 * 0.01 * (1 - 0.95 ** (2 * np.arange(30))) / (1 - 0.95**2)
    ours = jb.summarize(ds).iloc[0]
    assert ours["mean"] == pytest.approx(np.sqrt(variances / (2 * np.pi)).sum(), abs=4 * ours["se"])


@pytest.mark.parametrize(("delay", "batch"), [(3, 1), (0, 4), (3, 4), (50, 1)])
def test_late_rewards_reach_the_policy_when_they_are_due(key, delay, batch):
    plain, t = envs.Gaussian([1.0, 0.0]), np.arange(1, 21)
    record = {"total": lambda state: state.rewards.n[0] * state.rewards.mean[0]}
    ds = jb.run(
        FirstArm(), envs.Delayed(plain, delay, batch=batch), 20, 16, checkpoints=t, record=record
    )
    rewards = jb.simulate(jax.random.fold_in(key, 0), FirstArm(), plain, 20).rewards
    due = np.maximum(t // batch * batch - delay, 0)
    np.testing.assert_allclose(
        ds.total[0, 0], np.append(np.float32(0), rewards.cumsum())[due], atol=1e-5
    )


def test_a_late_reward_comes_with_its_own_context():
    policy, env = jb.policies.LinUCB(), envs.Delayed(envs.Linear(3, 2, 0.01, weights=[1, -2]), 5)
    ds = jb.run(policy, env, 2000, 8, record={"w": lambda state: state.posterior.weights})
    np.testing.assert_allclose(ds.w.sel(t=2000).mean("run")[0], [1, -2], atol=0.01)
    with pytest.raises(ValueError, match="needs each reward before its next pull"):
        jb.run(jb.policies.EXP3(), envs.Delayed(envs.Bernoulli([0, 1]), 5), 10)


def test_a_run_replays_one_past_task_with_its_own_gaps():
    means = {"a": [0, 1], "b": [100, 102, 106], "c": [7]}
    past = envs.Empirical({(x, i): [m] for x in means for i, m in enumerate(means[x])})
    ds = jb.run(FirstArm(), envs.Tasks(past), 1, 6000, record={"y": lambda s: s.rewards.mean[0]})
    found, counts = np.unique(np.column_stack([ds.y[0], ds.gaps]), axis=0, return_counts=True)
    assert found.tolist() == [
        *([0, 1, 0], [1, 0, 1]),
        *([100, 2, 0], [100, 6, 0], [102, 0, 2], [102, 4, 0], [106, 0, 4], [106, 0, 6]),
    ]
    assert stats.chisquare(counts, [1500] * 2 + [500] * 6).pvalue > 1e-3
    with pytest.raises(ValueError, match="labels are"):
        envs.Tasks(envs.Empirical({"a": [1]}))


def test_a_data_set_is_a_bandit():
    features = np.random.default_rng(0).normal([1e4, 0], [1e3, 0], (200, 2))
    env = envs.Classification(features, np.where(features[:, 0] > 1e4, "high", "$low"))
    ds = jb.run({"linear": jb.policies.LinUCB(), "blind": FirstArm()}, env, 500, 16)
    mistakes = jb.summarize(ds)["mean"] / 500
    assert ds.arm.values.tolist() == ["$low", "high"]
    assert mistakes["blind"] == pytest.approx((features[:, 0] > 1e4).mean(), abs=0.02)
    assert mistakes["linear"] < 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: envs.StudentT([0, 1], nu=1), "no mean"),
        (lambda: envs.LogNormal([0, 1]), "positive"),
        (lambda: envs.Switching([envs.Gaussian([0, 1]), envs.Bernoulli([0, 1])], [5]), "same type"),
        (lambda: envs.Switching([envs.Gaussian([0, 1])] * 3, [5, 5]), "2 increasing steps"),
        (lambda: envs.Classification([[0.0], [1.0]], [1, np.nan]), r"classes\[1\] is nan"),
        (lambda: envs.Classification([[0.0], [1.0]], [1]), "shapes"),
        (lambda: envs.Delayed(envs.Gaussian([0, 1]), -1), "delay must be a whole number"),
    ],
)
def test_a_bad_setting_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
