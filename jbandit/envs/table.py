"""A table of measurements, as a problem of optimisation."""

import dataclasses
from collections.abc import Hashable, Sequence
from os import PathLike
from typing import Any, Self

import equinox as eqx
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jbandit import _checks
from jbandit.envs.base import Environment
from jbandit.envs.empirical import Empirical
from jbandit.gp import inputs as gp_inputs
from jbandit.problem import Problem


class Table(Environment):
    """Each distinct row of inputs is an arm, which pays one of its measured targets at random.

    Regret is from the means of the replicates. The arms are in sorted order, as in `points`.

    Args:
        inputs: Shape (measurements, d).
        targets: One for each measurement.
        minimize: Whether less is better. The reward is then minus the target.
    """

    arms: Empirical
    _problem: Problem = eqx.field(static=True)

    def __init__(self, inputs: ArrayLike, targets: ArrayLike, *, minimize: bool = False) -> None:
        x, y = gp_inputs.points("inputs", inputs), _checks.exact("targets", targets)
        if not len(x) or y.shape != x.shape[:1]:
            raise ValueError(f"inputs has shape {x.shape}, but targets has {y.shape}")
        points, arms, counts = np.unique(x, axis=0, return_inverse=True, return_counts=True)
        rewards = (-y if minimize else y)[np.argsort(arms.ravel())]
        self.arms = Empirical(np.split(rewards, counts.cumsum()[:-1]))
        self._problem = Problem(points=points)

    @classmethod
    def from_dataframe(
        cls,
        table: Any,
        target: Hashable,
        inputs: Sequence[Hashable] | None = None,
        *,
        minimize: bool = False,
        skip_empty: bool = False,
    ) -> Self:
        """From a pandas DataFrame with one row a measurement.

        Args:
            table: The measurements.
            target: The column to optimise.
            inputs: The columns that are varied. By default, all the others.
            minimize: Whether less is better.
            skip_empty: Whether to leave out rows with an empty cell, which are otherwise an error.
        """
        from jbandit import tables  # pandas is slow to import

        found = tables.measurements(tables.Table(table), target, inputs, skip_empty)
        return cls(*found, minimize=minimize)

    @classmethod
    def from_csv(
        cls,
        path: str | PathLike[str],
        target: str,
        inputs: Sequence[str] | None = None,
        *,
        minimize: bool = False,
        skip_empty: bool = False,
        skip_rows: int = 0,
        separator: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Like `from_dataframe`, from a file, with the options of `Empirical.from_csv`."""
        from jbandit import tables

        table = tables.Table(tables.read(path, skip_rows, separator, encoding), decimal, thousands)
        return cls(*tables.measurements(table, target, inputs, skip_empty), minimize=minimize)

    @property
    def points(self) -> np.ndarray:
        return self._problem.points

    def problem(self, horizon: int | None = None) -> Problem:
        return dataclasses.replace(self._problem, horizon=horizon)

    def reward(self, key: Array, instance: None, action: Array, context: Any = None) -> Array:
        return self.arms.reward(key, instance, action)

    def regret(self, instance: None, action: Array, context: Any = None) -> Array:
        return self.arms.regret(instance, action)

    def arm_means(self, instance: None) -> Array:
        return self.arms.means

    def require_precision(self, horizon: int) -> None:
        self.arms.require_precision(horizon)
