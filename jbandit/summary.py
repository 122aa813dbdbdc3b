"""Statistics over runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from jbandit import _checks


def summarize(
    ds: xr.Dataset,
    metric: str = "cumulative_regret",
    *,
    t: int | None = None,
    baseline: str | None = None,
    level: float = 0.95,
    quantiles: Sequence[float] = (0.05, 0.5, 0.95),
) -> pd.DataFrame:
    """A table with one row a policy or, for a sweep, one for each cell and policy.

    Args:
        ds: Results of `run`.
        metric: A variable over (policy, run, t).
        t: A checkpoint; by default the last.
        baseline: The policy from which the others are differenced; by default the first.
        level: The confidence of the interval on each difference.
        quantiles: The quantiles over runs to report.

    Returns:
        The `mean`, its standard error `se`, and quantiles such as `q50`; `wrong_arm`, the share of
        runs whose most pulled arm at the horizon is not a best one; and the mean paired
        `difference` from the baseline, with its interval from `low` to `high`. With one run the
        standard error and the interval are infinite.
    """
    if grid := grid_axes(with_policy_axis(ds)):
        options: Any = {"t": t, "baseline": baseline, "level": level, "quantiles": quantiles}
        cells = {x: summarize(ds.sel({grid[0]: x}), metric, **options) for x in ds[grid[0]].values}
        return pd.concat(cells, names=grid[:1])
    values = at_checkpoint(ds, metric, t)
    names = values.policy.values.tolist()
    if baseline is not None and baseline not in names:
        raise ValueError(f"baseline must be one of {names}, but is {baseline!r}")
    runs = values.to_numpy().astype(np.float64)
    reference = 0 if baseline is None else names.index(baseline)
    differences = runs - runs[reference]
    difference, margin = differences.mean(1), half_width(differences, level)
    margin[reference] = 0
    columns = {"mean": runs.mean(1), "se": standard_error(runs)}
    for p in _checks.exact("quantiles", quantiles, _checks.PROBABILITY).ravel():
        columns[f"q{100 * p:g}"] = np.quantile(runs, p, axis=1)
    if "pulls" in ds:
        columns["wrong_arm"] = _settled_wrongly(with_policy_axis(ds)).mean("run").to_numpy()
    columns.update(difference=difference, low=difference - margin, high=difference + margin)
    return pd.DataFrame(columns, pd.Index(names, name="policy"))


def regret_exponent(
    ds: xr.Dataset, *, start: int | None = None, level: float = 0.95
) -> pd.DataFrame:
    """The slope of log mean cumulative regret against log t. Below 1, regret is sublinear.

    Args:
        ds: Results of `run`.
        start: The first step to fit; by default a tenth of the last checkpoint.
        level: The confidence of the interval from `low` to `high`, which covers the chance in the
            runs and not the choice of `start`.
    """
    regret = over_time(ds, "cumulative_regret")
    regret = regret.sel(t=slice(regret.t[-1].item() // 10 if start is None else start, None))
    runs, log_t = regret.to_numpy(), np.log(regret.t.to_numpy())
    means = runs.mean(1, keepdims=True)
    if len(log_t) < 2 or not means.all():
        raise ValueError("start must leave two or more checkpoints, with some regret at each")
    weights = np.linalg.pinv(np.vander(log_t, 2))[0]
    exponent = np.log(means[:, 0]) @ weights
    margin = half_width(runs / means @ weights, level)  # by the delta method
    columns = {"exponent": exponent, "low": exponent - margin, "high": exponent + margin}
    return pd.DataFrame(columns, regret.policy.to_index())


def with_policy_axis(ds: xr.Dataset) -> xr.Dataset:
    """`ds`, with the axis back that `ds.sel(policy=name)` takes away."""
    if not isinstance(ds, xr.Dataset) or "cumulative_regret" not in ds or "run" not in ds.dims:
        raise ValueError("ds must be a Dataset from jb.run, with its axis of runs")
    if "policy" in ds.dims:
        return ds
    shared = {"gaps": ds.gaps.drop_vars("policy")} if "gaps" in ds else {}
    return ds.drop_vars(shared).expand_dims("policy").assign(shared)


def grid_axes(ds: xr.Dataset) -> list[Any]:
    """Those that a sweep added."""
    return [name for name in ds.cumulative_regret.dims if name not in ("policy", "run", "t")]


def one_cell(ds: xr.Dataset) -> xr.Dataset:
    ds = with_policy_axis(ds)
    if grid := grid_axes(ds):
        example = ", ".join(f"{name}={ds[name][0].item()!r}" for name in grid)
        raise ValueError(
            f"ds holds a sweep; choose one cell, as with ds.sel({example}), "
            "or use plot.by_parameter or plot.heat_map"
        )
    return ds


def over_time(ds: xr.Dataset, metric: str, grid: Sequence[Any] = ()) -> xr.DataArray:
    """A variable with the axes (policy, run, t), and then those of `grid`."""
    ds = with_policy_axis(ds) if grid else one_cell(ds)
    if metric in ds and "t" in ds.coords and "t" not in ds.dims:
        ds = ds[[metric]].expand_dims("t")
    fitting = [name for name in ds.data_vars if set(ds[name].dims) == {"policy", "run", "t", *grid}]
    if metric not in fitting:
        raise ValueError(f"metric must be over (policy, run, t), like {fitting}, but is {metric!r}")
    return ds[metric].transpose("policy", "run", "t", *grid)


def at_checkpoint(
    ds: xr.Dataset, metric: str, t: int | None, grid: Sequence[Any] = ()
) -> xr.DataArray:
    values = over_time(ds, metric, grid)
    if t is not None and t not in values.t:
        nearest = values.t.sel(t=t, method="nearest").item()
        raise ValueError(f"t must be a checkpoint, such as {nearest}, but is {t}")
    return values.isel(t=-1) if t is None else values.sel(t=t)


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over axis 1."""
    n = values.shape[1]
    if n == 1:
        return np.full_like(values[:, 0], np.inf, np.float64)
    return values.std(1, ddof=1, dtype=np.float64) / np.sqrt(n)


def half_width(values: np.ndarray, level: float) -> np.ndarray:
    """Of Student's confidence interval for the mean over axis 1."""
    return stdtrit(max(values.shape[1] - 1, 1), 1 - tail(level)) * standard_error(values)


def tail(level: float) -> float:
    """The probability on each side of a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, but is {level}")
    return (1 - level) / 2


def _settled_wrongly(ds: xr.Dataset) -> xr.DataArray:
    """A tie for the most pulls that includes a best arm is not counted as wrong."""
    return (ds.pulls * (ds.gaps <= 0)).max("arm") < ds.pulls.max("arm")
