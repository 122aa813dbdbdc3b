"""Gathering batches of readings into a Dataset."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from jbandit import _checks
from jbandit.engine.jobs import Batch, Job
from jbandit.engine.loop import CAUSES, Fault
from jbandit.engine.tally import Reading
from jbandit.envs.base import Labels
from jbandit.problem import Problem

_TOO_EARLY = "if it needs more data, as an improper posterior does, give later checkpoints"
_OVER_TIME = ("policy", "run", "t")
_RESERVED = {*_OVER_TIME, "arm", "pulls", "gaps", *Reading._fields} - {"recorded", "fault"}


class Results:
    """Arrays for a whole study, which batches fill in any order."""

    def __init__(
        self, jobs: Mapping[str, Job], runs: int, times: np.ndarray, problem: Problem
    ) -> None:
        self._names, self._times, self._problem = list(jobs), times, problem
        self._runs = runs
        real = jax.dtypes.canonicalize_dtype(float)
        over_time = dict(zip(_OVER_TIME, (len(jobs), runs, len(times)), strict=True))
        by_arm = {"run": runs, "arm": problem.n_arms}
        layout: dict[str, tuple[dict[str, int], Any]] = {
            "cumulative_regret": (over_time, np.float64),
            "simple_regret": (over_time, real),
            "recommendation_regret": (over_time, real),
            "pulls": ({"policy": len(jobs), **by_arm}, np.int64),
            "gaps": (by_arm, real),
        }
        for name in next(iter(jobs.values())).reading.recorded:
            shape, dtype = _recorded_type(name, jobs)
            layout[name] = ({**over_time, **_axes(name, shape, problem.n_arms)}, dtype)

        needed = max(job.working_bytes for job in jobs.values()) + 8.0 * runs
        for sizes, dtype in layout.values():
            needed += np.prod(list(sizes.values()), dtype=float) * np.dtype(dtype).itemsize
        study = f"a study of {runs:,} runs, {problem.n_arms:,} arms and {len(times):,} checkpoints"
        _checks.require_memory(needed, study, "use fewer runs or checkpoints")
        self._dims = {name: tuple(sizes) for name, (sizes, _) in layout.items()}
        self._arrays = {
            name: np.empty(tuple(sizes.values()), dtype) for name, (sizes, dtype) in layout.items()
        }

    def add(self, policy: int, batch: Batch) -> None:
        readings, runs = batch.readings, slice(batch.runs.start, batch.runs.stop)
        if readings.fault.any():
            stop, run = np.argwhere(readings.fault)[0]
            self._fail(policy, batch, stop, run, CAUSES[readings.fault[stop, run]])

        # A batch holds consecutive checkpoints, perhaps followed by one stop that is none.
        first, last = np.searchsorted(self._times, [batch.start, batch.stops[-1]], side="right")
        total = readings.cumulative_regret
        measured = {
            "cumulative_regret": total.value.astype(np.float64) + total.error,
            "simple_regret": readings.simple_regret,
            "recommendation_regret": readings.recommendation_regret,
            **readings.recorded,
        }
        for name, values in measured.items():
            values = values[: last - first]
            if np.isnan(values).any():
                stop, run = np.argwhere(np.isnan(values))[0][:2]
                self._fail(policy, batch, stop, run, f"{name!r} is NaN; {_TOO_EARLY}")
            self._arrays[name][policy, runs, first:last] = values.swapaxes(0, 1)

        if batch.stops[-1] == self._problem.horizon:
            if batch.outcome.has_new_nan.any():
                self._fail(
                    policy, batch, -1, batch.outcome.has_new_nan.argmax(), CAUSES[Fault.STATE]
                )
            self._arrays["pulls"][policy, runs] = batch.outcome.pulls
            if policy == 0:
                self._arrays["gaps"][runs] = batch.outcome.gaps

    def dataset(self, labels: Labels | None, attrs: dict[str, Any]) -> xr.Dataset:
        coords = {
            "policy": self._names,
            "run": np.arange(self._runs),
            "t": self._times,
            "arm": np.arange(self._problem.n_arms) if labels is None else list(labels),
        }
        variables = {name: (self._dims[name], array) for name, array in self._arrays.items()}
        return xr.Dataset(variables, coords, attrs)

    def _fail(self, policy: int, batch: Batch, stop: Any, run: Any, cause: str) -> None:
        place = f"run {batch.runs[run]}, by step {batch.stops[stop]}"
        raise ValueError(f"policy {self._names[policy]!r} failed in {place}: {cause}")


def _recorded_type(name: Any, jobs: Mapping[str, Job]) -> tuple[tuple[int, ...], np.dtype]:
    if not isinstance(name, str) or not name or "/" in name or name in _RESERVED:
        taken = ", ".join(sorted(_RESERVED))
        raise ValueError(f"record cannot use the name {name!r}: use text with no / and not {taken}")
    types = {policy: job.reading.recorded[name] for policy, job in jobs.items()}
    shapes = {policy: array.shape for policy, array in types.items()}
    if len(set(shapes.values())) > 1:
        raise ValueError(f"record[{name!r}] must have one shape for all policies, but has {shapes}")
    return shapes.popitem()[1], np.result_type(*(array.dtype for array in types.values()))


def _axes(name: str, shape: tuple[int, ...], n_arms: int) -> dict[str, int]:
    """The first axis as long as the arms is taken to be theirs."""
    arm_axis = shape.index(n_arms) if n_arms in shape else None
    return {"arm" if i == arm_axis else f"{name}_{i}": size for i, size in enumerate(shape)}
