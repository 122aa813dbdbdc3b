"""Reading users' tables. Where a cell could be misread, the error names it and the remedy."""

import dataclasses
import re
from collections.abc import Hashable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jbandit import _checks

_NO_NUMBER = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL")
_SEPARATORS = "\t;,|"


def _option(name: str, value: Any) -> str:
    """An option as it is typed in Python, and on the command line."""
    flag = "--" + name.replace("_", "-") + ("" if value is True else f" {value}")
    return f"{name}={value!r} ({flag})"


_SKIP_TITLE = "if a title stands above the header, skip its N rows with skip_rows=N (--skip-rows N)"


def read(
    path: str | PathLike[str], skip_rows: int, separator: str | None, encoding: str
) -> pd.DataFrame:
    """A CSV file's cells as text, indexed by the row numbers that a spreadsheet shows."""
    skip_rows = _checks.whole("skip_rows", skip_rows, 0, 10**6)

    def parse(**options: Any) -> pd.DataFrame:
        return pd.read_csv(
            Path(path),
            header=None,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            skiprows=skip_rows,
            encoding=encoding,
            **options,
        )

    try:
        widths = {sep: parse(sep=sep, nrows=1).shape[1] for sep in separator or _SEPARATORS}
        sep = max(widths, key=widths.__getitem__)
        if widths[sep] == 1:
            raise ValueError(
                f"the first row of {path} has only one cell; {_SKIP_TITLE}, "
                "or name what separates the cells with separator=... (--separator)"
            )
        cells = parse(sep=sep, names=range(widths[sep]), skip_blank_lines=False)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text; save it as CSV in UTF-8, or name its encoding, as in "
            f"{_option('encoding', 'cp1252')}, 'cp932' or 'utf-16'"
        ) from None
    except LookupError:
        raise ValueError(f"encoding {encoding!r} is unknown") from None
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} has no rows to read") from None
    except pd.errors.ParserError as error:
        detail = str(error).split("error:")[-1].strip()
        raise ValueError(
            f"the rows of {path} do not match its first row ({detail}); "
            f"put quotes around cells that contain {sep!r}, or, {_SKIP_TITLE}"
        ) from None

    cells = cells.set_axis(pd.RangeIndex(len(cells)) + skip_rows + 1).apply(lambda x: x.str.strip())
    filled = cells.ne("")
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2:
        raise ValueError(f"{path} has no rows below its header")
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)


@dataclasses.dataclass(frozen=True)
class Table:
    """A DataFrame whose numbers may still be text, and how they are spelled."""

    frame: pd.DataFrame
    decimal: str = "."
    thousands: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.frame, pd.DataFrame):
            raise ValueError(f"table must be a pandas DataFrame, not {type(self.frame).__name__}")
        if self.decimal not in (".", ",") or self.decimal == self.thousands:
            marks = f"decimal is {self.decimal!r} and thousands is {self.thousands!r}"
            raise ValueError(f"decimal must be '.' or ',' and differ from thousands, but {marks}")

    def column(self, argument: str, name: Hashable) -> pd.Series:
        """The column of this name, or else of this name in another case or spacing."""
        present = list(self.frame.columns)
        matches = [i for i, header in enumerate(present) if header == name] or [
            i for i, header in enumerate(present) if _folded(header) == _folded(name)
        ]
        if len(matches) > 1:
            raise ValueError(f"{argument}: {len(matches)} columns are named {name!r}; rename one")
        if not matches:
            listed = ", ".join(map(repr, present))
            raise ValueError(
                f"{argument}: there is no column {name!r}; the columns are {listed} ({_SKIP_TITLE})"
            )
        return self.frame.iloc[:, matches[0]]

    def numbers(self, column: pd.Series, hint: str = "") -> np.ndarray:
        """A column as float64, with NaN for its empty cells and nothing else."""
        if column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            parsed = pd.to_numeric(self._plain(column.astype(str)), errors="coerce")
            values = parsed.to_numpy(np.float64, na_value=np.nan)
        unreadable = ~np.isfinite(values) & ~_is_empty(column, _NO_NUMBER)
        if unreadable.any():
            cell = str(column[unreadable].iloc[0])
            if re.fullmatch(r"[-+]?[\d.,' ]*\d([eE][-+]?\d+)?", cell):
                other_decimal = _option("decimal", "," if self.decimal == "." else ".")
                hint = f"; name its marks, as in {other_decimal} or thousands=... (--thousands)"
            place = _place(column, unreadable)
            raise ValueError(f"{place} holds {cell!r}, which is not a finite number{hint}")
        return values

    def _plain(self, text: pd.Series) -> pd.Series:
        text = text.str.replace("\N{MINUS SIGN}", "-")
        if self.thousands:
            text = text.str.replace(
                rf"(?<=\d){re.escape(self.thousands)}(?=\d{{3}}\b)", "", regex=True
            )
        # Swapped, so that a point is refused where the decimal mark is a comma.
        return text.str.translate(str.maketrans(",.", ".,")) if self.decimal == "," else text


def rewards_by_arm(
    table: Table,
    arm: Hashable | None,
    reward: Hashable | None,
    columns: Sequence[Hashable] | None,
    skip_empty: bool,
) -> dict[Any, np.ndarray]:
    if (arm is None) != (reward is None) or (arm is not None and columns is not None):
        raise ValueError(
            "give both arm and reward where each row is an observation, "
            "or neither, and perhaps columns, where each column is an arm"
        )
    if arm is None:
        found = _from_columns(table, columns, skip_empty)
    else:
        found = _from_rows(table, arm, reward, skip_empty)
    return {label: values[~np.isnan(values)] for label, values in found.items()}


def _from_rows(
    table: Table, arm: Hashable, reward: Hashable, skip_empty: bool
) -> dict[Any, np.ndarray]:
    labels, rewards = table.column("arm", arm), table.column("reward", reward)
    if labels.name == rewards.name:
        raise ValueError(f"arm and reward are the same column, {labels.name!r}")
    values, unlabelled = table.numbers(rewards), _is_empty(labels)
    if (orphans := unlabelled & ~np.isnan(values)).any():
        raise ValueError(f"{_place(labels, orphans)} is empty, so its reward has no arm")
    _require_filled(rewards, np.isnan(values) & ~unlabelled, skip_empty)
    labels, values = labels[~unlabelled], values[~unlabelled]
    ends_in_total = len(values) > 2 and "total" in _folded(labels.iloc[-1])
    if ends_in_total and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3):
        raise ValueError(f"row {labels.index[-1]} is a total of the rows above it; delete it")
    groups = pd.Series(values).groupby(labels.to_numpy(object), sort=False)
    return {label: group.to_numpy() for label, group in groups}


def _from_columns(
    table: Table, names: Sequence[Hashable] | None, skip_empty: bool
) -> dict[Any, np.ndarray]:
    choose = "choose the arms with columns=[...] (--columns)"
    if names is None:
        names = list(table.frame.columns)
        if "" in names:
            raise ValueError(f"a column has no name; {choose}, or, {_SKIP_TITLE}")
    hint = (
        "; if each row is an observation, name the columns with arm=... and reward=... "
        f"(--arm, --reward), or else {choose}"
    )
    found = {}
    for column in (table.column("columns", name) for name in names):
        found[column.name] = values = table.numbers(column, hint)
        more_below = np.cumsum(~np.isnan(values[::-1]))[::-1] > 0
        _require_filled(column, np.isnan(values) & more_below, skip_empty)
    return found


def _require_filled(column: pd.Series, holes: np.ndarray, skip_empty: bool) -> None:
    if holes.any() and not skip_empty:
        raise ValueError(
            f"{_place(column, holes)} is empty or NaN; write 0 if that is what it means, "
            f"or leave such cells out with {_option('skip_empty', True)}"
        )


def _is_empty(column: pd.Series, spellings: Sequence[str] = ()) -> np.ndarray:
    return (column.isna() | column.isin(["", *spellings])).to_numpy(bool)


def _place(column: pd.Series, where: np.ndarray) -> str:
    return f"row {column.index[int(where.argmax())]} of column {column.name!r}"


def _folded(name: Any) -> str:
    return " ".join(str(name).split()).casefold()
