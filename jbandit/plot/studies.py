"""Figures of the results of `run`."""

import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jbandit import summary
from jbandit.plot import canvas

_BOUND_STYLES = ("--", ":", "-.")
_LABELLED_ARMS = 30


def regret(
    ds: xr.Dataset,
    ax: Axes | None = None,
    *,
    metric: str = "cumulative_regret",
    band: Literal["mean", "runs"] | None = "mean",
    level: float = 0.95,
    bounds: Mapping[str, float | Callable[[np.ndarray], Any]] | None = None,
    log_time: bool = False,
    log_regret: bool = False,
) -> Axes:
    """Each policy's mean regret over time.

    Args:
        ds: Results of `run`.
        ax: Where to draw.
        metric: A variable over (policy, run, t).
        band: "mean" shades a confidence interval for the mean, "runs" the central runs.
        level: The band's confidence, or its share of the runs.
        bounds: Curves by name: a function of t, or a number c for c log t, as `jb.bounds` gives.
            One from `jb.proof` whose premises fail is marked so.
        log_time: Whether the time axis is logarithmic.
        log_regret: Whether the other is. If not, a bound far above the regret runs off the top.
    """
    values, tail = summary.over_time(ds, metric), summary.tail(level)
    if band not in ("mean", "runs", None):
        raise ValueError(f"band must be 'mean', 'runs' or None, but is {band!r}")
    if not isinstance(bounds or {}, Mapping):
        raise ValueError(f"bounds must be a dict of curves by name, but is {bounds!r}")
    ax, t, runs = canvas.axes(ax), values.t.to_numpy(), values.to_numpy()
    means, margins = runs.mean(1, dtype=np.float64), summary.half_width(runs, level)
    lines: list[Any] = []
    for mean, margin, own_runs in zip(means, margins, runs, strict=True):
        lines += ax.plot(t, mean, canvas.line_style(len(lines)), marker="o" if len(t) < 5 else None)
        if band and len(own_runs) > 1:
            ends = np.quantile(own_runs, [tail, 1 - tail], axis=0) if band == "runs" else None
            low, high = (mean - margin, mean + margin) if ends is None else ends
            ax.fill_between(t, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ceiling = 2 * ax.get_ylim()[1]
    for i, bound in enumerate((bounds or {}).values()):
        curve = bound(t) if callable(bound) else bound * np.log(t)
        lines += ax.plot(t, curve, _BOUND_STYLES[i % len(_BOUND_STYLES)], color="0.3", linewidth=1)
    if log_regret:
        ax.set_yscale("log")
    elif 0 < ceiling < ax.get_ylim()[1]:
        ax.set_ylim(-ceiling / 40, ceiling)
    ax.set(xlabel="pulls", xscale="log" if log_time else "linear")
    ax.margins(x=0)
    if not log_time:
        ax.locator_params("x", nbins=5)  # long numbers would run together
    canvas.verbatim([ax.set_ylabel(f"mean {_words(metric)}")])
    names = [
        f"{name} (no guarantee here)" if getattr(bound, "unmet", None) else name
        for name, bound in (bounds or {}).items()
    ]
    canvas.legend(ax, lines, [*values.policy.values, *names])
    return ax


def final_regret(
    ds: xr.Dataset,
    ax: Axes | None = None,
    *,
    metric: str = "cumulative_regret",
    t: int | None = None,
) -> Axes:
    """The share of runs above each regret, on a log scale that shows the rare bad ones.

    It is drawn at checkpoint `t`, by default the last.
    """
    values = summary.at_checkpoint(ds, metric, t)
    ax = canvas.axes(ax)
    lines: list[Any] = []
    for runs in np.sort(values.to_numpy()):
        distinct, first = np.unique(runs, return_index=True)
        share = np.append(1 - first / len(runs), 0.5 / len(runs))
        lines += ax.step(
            np.append(distinct, distinct[-1]),
            share,
            where="pre",
            linestyle=canvas.line_style(len(lines)),
        )
    ax.set(ylabel="share of runs with at least this much", yscale="log")
    if values.min() > 0 and values.max() > 30 * values.min():
        ax.set_xscale("log")
    canvas.verbatim([ax.set_xlabel(f"{_words(metric)} after {values.t.item():,} pulls")])
    canvas.legend(ax, lines, list(values.policy.values))
    return ax


def pulls(ds: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Each arm's mean share of the pulls: bars for a few arms, lines for many."""
    if "pulls" not in summary.one_cell(ds):
        raise ValueError("ds has no pulls, as a box has no arms")
    counts = summary.one_cell(ds).pulls.mean("run").transpose("policy", "arm")
    shares = (counts / counts.sum("arm")).to_numpy()
    ax, places = canvas.axes(ax), np.arange(shares.shape[1])
    handles: list[Any]
    if len(places) > _LABELLED_ARMS:
        handles = [ax.step(places, share, where="mid")[0] for share in shares]
        ax.set(xlabel="arm, by position", ylabel="share of pulls")
    else:
        height = 0.8 / len(shares)
        offsets = height * (np.arange(len(shares)) + 0.5) - 0.4
        handles = [ax.barh(places + offsets[i], share, height) for i, share in enumerate(shares)]
        ax.set_yticks(places, [_wrapped(str(label)) for label in counts.arm.values])
        ax.set(xlabel="share of pulls", ylabel="arm", ylim=(len(places) - 0.5, -0.5))
        canvas.verbatim(ax.get_yticklabels())
    canvas.legend(ax, handles, list(counts.policy.values))
    return ax


def heat_map(
    ds: xr.Dataset,
    ax: Axes | None = None,
    *,
    metric: str = "cumulative_regret",
    t: int | None = None,
) -> Axes:
    """One policy's mean regret over the two axes of a sweep, with a star on the least.

    It is drawn at checkpoint `t`, by default the last. Values that span a factor of ten or more,
    in steps that grow, get a log axis.
    """
    ds = summary.with_policy_axis(ds)
    grid = summary.grid_axes(ds)
    if len(grid) != 2 or ds.sizes["policy"] != 1:
        found = f"{ds.sizes['policy']} policies and the axes {grid}"
        raise ValueError(f"ds must hold one policy and two swept axes, but has {found}; use ds.sel")
    values = summary.at_checkpoint(ds, metric, t, grid).isel(policy=0).mean("run")
    values = values.sortby([name for name in grid if values[name].dtype.kind in "iuf"])
    ax = canvas.axes(ax)
    (x, x_edges), (y, y_edges) = map(_cells, (ax.xaxis, ax.yaxis), (values[name] for name in grid))
    means = values.to_numpy()
    norm = "log" if 0 < 10 * means.min() < means.max() else "linear"
    bar = ax.figure.colorbar(ax.pcolormesh(x_edges, y_edges, means.T, norm=norm), ax=ax)
    bar.set_label(f"mean {_words(metric)} after {values.t.item():,} pulls")
    i, j = np.unravel_index(means.argmin(), means.shape)
    ax.plot(x[i], y[j], "w*", markersize=10)
    canvas.verbatim([bar.ax.yaxis.label, ax.xaxis.label, ax.yaxis.label])
    return ax


def _cells(axis: Any, coordinate: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Set up an axis, and return the centres and the edges of the cells along it."""
    axis.set_label_text(str(coordinate.name))
    centres = coordinate.to_numpy()
    if centres.dtype.kind not in "iuf" or len(centres) == 1 or not np.isfinite(centres).all():
        axis.set_ticks(range(len(centres)), [str(x) for x in centres])
        canvas.verbatim(axis.get_ticklabels())
        return np.arange(len(centres)), np.arange(len(centres) + 1) - 0.5
    is_log = 0 < 10 * centres[0] <= centres[-1] and centres.mean() > 1.05 * np.median(centres)
    axis.axes.set(**{f"{axis.axis_name}scale": "log" if is_log else "linear"})
    padded = np.pad(np.log(centres) if is_log else centres, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return centres, np.exp(edges) if is_log else edges


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 32) if len(label) > 40 else label


def _words(metric: str) -> str:
    return metric.replace("_regret", " regret")
