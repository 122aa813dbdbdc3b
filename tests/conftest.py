import jax
import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import jbandit as jb

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == np.float64):
        yield request.param


@pytest.fixture(scope="module", autouse=True)
def forget_programs():
    """The whole suite's compiled programs would take several gigabytes."""
    yield
    jax.clear_caches()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture(scope="session")
def study():
    """Small results with awkward labels. Tests must not change them."""
    env = jb.envs.Gaussian(
        [1.0, 0.5, 0.0], [2.0, 1.0, 0.5], labels=["$5 off $20", "_control", "01"]
    )
    policies = {"_TS $1$": jb.policies.Thompson(), "UCB1": jb.policies.UCB1()}
    record = {"estimate": lambda state: state.rewards.mean}
    return jb.run(policies, env, horizon=300, runs=64, seed=3, record=record)
