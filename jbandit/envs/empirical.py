"""Arms that replay observed rewards."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jbandit import _checks
from jbandit.envs.fixed import FixedArms
from jbandit.numerics import random
from jbandit.numerics.lanes import at_arm, once


class Empirical(FixedArms):
    """Each pull draws one of the arm's observed rewards, with replacement.

    Args:
        rewards: The observations of each arm: a dict by label, or one array an arm. Their lengths
            may differ.
        labels: The arms' names, where `rewards` is not a dict. Pairs (task, arm) suit `Tasks`.
    """

    means: Array
    stds: Array
    counts: Array
    starts: Array
    # Arm after arm, each sorted: the same noise then gives the same quantile of every arm, which
    # tightens paired comparisons, and the order of a file's rows does not matter.
    values: Array
    tasks: Array | None  # where the labels are (task, arm), the number of each arm's task

    def __init__(
        self,
        rewards: Mapping[Any, ArrayLike] | Iterable[ArrayLike],
        *,
        labels: Iterable[Any] | None = None,
    ) -> None:
        by_arm = observations_by_arm("rewards", rewards)
        for label, values in by_arm:
            if not values.size:
                raise ValueError(f"rewards[{label!r}] must be a list of one or more rewards")
        if labels is None and (hasattr(rewards, "items") or hasattr(rewards, "ngroups")):
            labels = [label for label, _ in by_arm]
        labels = None if labels is None else list(labels)
        self.tasks = _task_numbers(labels)
        arms = [np.sort(values) for _, values in by_arm]
        dtype = _checks.float_dtype()
        self.means = self._set_arms("rewards", np.array([x.mean() for x in arms]), labels)
        self.values = jnp.asarray(_checks.floats("rewards", np.concatenate(arms), dtype=dtype))
        self.stds = jnp.asarray(np.array([x.std() if np.ptp(x) else 0 for x in arms], dtype))
        counts = np.array([len(x) for x in arms], np.int32)
        self.counts, self.starts = jnp.asarray(counts), jnp.asarray(counts.cumsum() - counts)

    @classmethod
    def from_dataframe(
        cls,
        table: Any,
        arm: Hashable | list[Any] | None = None,
        reward: Hashable | None = None,
        *,
        columns: Sequence[Hashable] | None = None,
        skip_empty: bool = False,
    ) -> Self:
        """Arms from a pandas DataFrame, in their order of appearance.

        Args:
            table: One row an observation or, without `arm` and `reward`, one column an arm.
            arm: The column of labels, or a list of columns that together name an arm.
            reward: The column of rewards.
            columns: Where each column is an arm, the ones to use. By default, all.
            skip_empty: Whether to leave out empty rewards, which are otherwise an error. A column
                that merely ends before the others is always fine.
        """
        from jbandit import tables  # pandas is slow to import

        return cls(tables.rewards_by_arm(tables.Table(table), arm, reward, columns, skip_empty))

    @classmethod
    def from_csv(
        cls,
        path: str | PathLike[str],
        arm: str | list[str] | None = None,
        reward: str | None = None,
        *,
        columns: Sequence[str] | None = None,
        skip_empty: bool = False,
        skip_rows: int = 0,
        separator: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Like `from_dataframe`, from a file with a header row. Labels stay text, as typed.

        Args:
            skip_rows: The number of rows above the header.
            separator: By default a tab, semicolon, comma or bar: the one that gives most columns.
            decimal: The decimal mark, by default a point.
            thousands: The mark between groups of three digits, if there is one.
            encoding: The file's encoding. A byte-order mark is fine.
        """
        from jbandit import tables

        table = tables.Table(tables.read(path, skip_rows, separator, encoding), decimal, thousands)
        return cls(tables.rewards_by_arm(table, arm, reward, columns, skip_empty))

    def observations(self) -> dict[Any, np.ndarray]:
        """Each arm's rewards, in increasing order, by its label or position."""
        arms = np.split(np.asarray(self.values), np.asarray(self.starts[1:]))
        return dict(zip(self.labels or range(len(arms)), arms, strict=True))

    def reward(self, key: Array, instance: None, action: Array, context: Any = None) -> Array:
        offset = random.index_below(key, at_arm(self.counts, action))
        return at_arm(self.values, once(at_arm(self.starts, action) + offset))


def _task_numbers(labels: list[Any] | None) -> Array | None:
    if not labels or not all(isinstance(label, tuple) for label in labels):
        return None
    numbers: dict[Any, int] = {}
    return jnp.array([numbers.setdefault(x[:-1], len(numbers)) for x in labels], jnp.int32)


def observations_by_arm(
    name: str, rewards: Any, domain: _checks.Domain = _checks.FINITE
) -> list[tuple[Any, np.ndarray]]:
    """Each arm's label or position, and its checked rewards."""
    if hasattr(rewards, "columns"):
        raise ValueError(f"{name} is a table; use Empirical.from_dataframe")
    if not np.iterable(rewards):
        raise ValueError(f"{name} must hold a list for each arm, but is {rewards!r}")
    rewards = np.asarray(rewards) if isinstance(rewards, Array) else rewards
    rewards = dict(iter(rewards)) if hasattr(rewards, "ngroups") else rewards  # from pandas
    found = []
    for arm, given in rewards.items() if hasattr(rewards, "items") else enumerate(rewards):
        values = _checks.exact(f"{name}[{arm!r}]", given, domain)
        if values.ndim != 1:
            raise ValueError(
                f"{name}[{arm!r}] must be a list of rewards, but has shape {values.shape}"
            )
        found.append((arm, values))
    return found
