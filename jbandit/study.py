"""Many runs of several policies."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from jbandit import _checks
from jbandit.engine import loop
from jbandit.engine.jobs import Batch, Job, work_through
from jbandit.engine.preparation import prepared
from jbandit.engine.tally import Monitor, Record
from jbandit.envs import Environment
from jbandit.policies import Policy
from jbandit.provenance import provenance
from jbandit.results import Results

_QUIET_SECONDS = 2


def run(
    policies: Policy | Mapping[str, Policy],
    env: Environment,
    horizon: int,
    runs: int = 100,
    seed: int = 0,
    *,
    checkpoints: ArrayLike | None = None,
    record: Mapping[str, Callable[[Any], Any] | Monitor] | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Play many runs of each policy on the same instances and the same noise.

    Run i depends on `seed` and i alone.

    Args:
        policies: One policy, or several by name.
        env: The source of rewards.
        horizon: The number of pulls in a run.
        runs: The number of runs of each policy.
        seed: From 0 to 2**32 - 1.
        checkpoints: The numbers of pulls after which to measure. The default suits both a linear
            and a log axis, and ends at the horizon.
        record: More measurements by name, each a JAX function from the policy's state to an array,
            or a `Monitor`, which also sees the truth at every step.
        progress: Whether work that takes over two seconds shows a progress bar.

    Returns:
        `cumulative_regret`, `simple_regret`, `recommendation_regret` and each recorded variable
        over (policy, run, t); `pulls` over (policy, run, arm); and `gaps` over (run, arm).
    """
    named = named_policies(policies, env)
    horizon, runs = _checks.whole("horizon", horizon), _checks.whole("runs", runs)
    seed = _checks.whole("seed", seed, 0, 2**32 - 1)
    times = _default_times(horizon) if checkpoints is None else _given_times(checkpoints, horizon)
    measurements = _measurements(record)
    problem = loop.problem_of(env, horizon)
    env.require_precision(horizon)
    ready, ready_env = prepared(list(named.values()), env, horizon)

    jobs = []
    for name, policy in zip(named, ready, strict=True):
        try:
            jobs.append(Job(policy, ready_env, horizon, measurements, runs))
        except ValueError as error:
            raise ValueError(f"policy {name!r}: {error}") from error
    results = Results(dict(zip(named, jobs, strict=True)), runs, times, problem)
    for job in jobs:
        job.compile()

    total = len(jobs) * runs * horizon
    bar = tqdm(
        total=total, unit=" pulls", unit_scale=True, delay=_QUIET_SECONDS, disable=not progress
    )
    with bar:

        def collect(index: int, batch: Batch) -> None:
            results.add(index, batch)
            bar.update(len(batch.runs) * (int(batch.stops[-1]) - batch.start))

        work_through(jobs, seed, np.union1d(times, horizon), collect)
    return results.dataset(env.arm_labels(), provenance(named, env, horizon, seed))


def named_policies(policies: Any, env: Any) -> dict[str, Policy]:
    if not isinstance(policies, Mapping):
        if isinstance(policies, list | tuple):
            raise ValueError("policies must be one policy or a dict of them by name, not a list")
        policies = {type(policies).__name__: policies}
    named = {str(name): policy for name, policy in policies.items()}
    if not named or len(named) < len(policies):
        raise ValueError(f"policies needs one or more distinct names, but has {list(policies)}")
    for name, policy in named.items():
        loop.require_parts(policy, env, f"policy {name!r}")
    return named


def _default_times(horizon: int) -> np.ndarray:
    """Fifty even steps, and eight to each factor of ten."""
    even = np.linspace(0, horizon, 51)
    geometric = 10 ** (np.arange(8 * np.log10(horizon)) / 8)
    return np.unique(np.rint([*even, *geometric]).astype(np.int64).clip(1, horizon))


def _given_times(checkpoints: Any, horizon: int) -> np.ndarray:
    times = _checks.numbers("checkpoints", checkpoints)
    if times.ndim != 1 or not times.size:
        raise ValueError(f"checkpoints must be a list of one or more steps, but is {checkpoints!r}")
    valid = (times >= 1) & (times <= horizon) & (times == np.floor(times))
    _checks.require("checkpoints", times, valid, f"whole numbers from 1 to the horizon, {horizon}")
    return np.unique(times.astype(np.int64))


def _measurements(record: Any) -> Record:
    record = {} if record is None else record
    if not isinstance(record, Mapping) or not all(
        callable(measurement) or isinstance(measurement, Monitor) for measurement in record.values()
    ):
        raise ValueError(f"record must be a dict of functions by name, but is {record!r}")
    return tuple(record.items())
