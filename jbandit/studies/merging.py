"""Joining the results of separate jobs."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from jbandit.studies.schema import explained


def merge(parts: Iterable[xr.Dataset]) -> xr.Dataset:
    """Join the results of one study over different ranges of runs, in the order of the runs.

    Results that share a run, or that differ in anything but their runs, are refused.
    """
    parts = [parts] if isinstance(parts, xr.Dataset) else list(parts)
    if not parts or not all(isinstance(x, xr.Dataset) and "run" in x.dims for x in parts):
        raise ValueError("parts must be a list of results of jb.run or jb.sweep")
    for i, part in enumerate(parts[1:], 1):
        if differences := _differences(parts[0], part):
            raise ValueError(f"parts 0 and {i} differ in {', '.join(differences)}")
    numbers, counts = np.unique(np.concatenate([x.run for x in parts]), return_counts=True)
    if (counts > 1).any():
        raise ValueError(f"the parts overlap: more than one holds run {numbers[counts > 1][0]}")
    merged = xr.concat(
        parts, "run", data_vars="minimal", coords="minimal", compat="equals", join="exact"
    )
    for name in {"versions", "device"} & set(merged.attrs):
        merged.attrs[name] = "; ".join(dict.fromkeys(x.attrs[name] for x in parts))
    return merged if merged.indexes["run"].is_monotonic_increasing else merged.sortby("run")


def _differences(first: xr.Dataset, other: xr.Dataset) -> list[str]:
    names = {*first.attrs, *other.attrs} - {"device"}
    found = [x for x in names if not np.array_equal(first.attrs.get(x, ""), other.attrs.get(x, ""))]
    for name in {*first.variables, *other.variables} - {"run"}:
        ours, theirs = first.variables.get(name), other.variables.get(name)
        is_alike = ours is not None and theirs is not None and ours.dims == theirs.dims
        if not is_alike or (name in first.coords and not first[name].variable.equals(theirs)):
            found.append("checkpoints" if name == "t" else str(name))
    # Programs that other versions traced cannot be compared, so the descriptions must do.
    return [name for name in explained(sorted(found)) if name != "versions"]
