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
_TRUTH_VALUES = {"TRUE": "1", "True": "1", "true": "1", "FALSE": "0", "False": "0", "false": "0"}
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

    def probe(sep: str) -> tuple[int, int]:
        """How many columns hold data, and how many there are."""
        top = parse(sep=sep, nrows=20, on_bad_lines="skip")
        return top.iloc[1:].ne("").any().sum(), top.shape[1]

    try:
        shapes = {sep: probe(sep) for sep in _candidates(separator)}
        sep = max(shapes, key=shapes.__getitem__)
        width = shapes[sep][1]
        if width == 1:
            raise ValueError(
                f"the first row of {path} has only one cell; {_SKIP_TITLE}, "
                "or name what separates the cells with separator=... (--separator)"
            )
        cells = parse(sep=sep, names=range(width), skip_blank_lines=False)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text; save it, or the workbook, as CSV in UTF-8, "
            "or name its encoding, as in "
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

    texts = np.frompyfunc(str.strip, 1, 1)(cells.to_numpy(object))  # faster than pandas's own
    cells = pd.DataFrame(texts, pd.RangeIndex(len(texts)) + skip_rows + 1, dtype=object)
    cells = cells.loc[(filled := texts != "").any(1), filled.any(0)]
    if len(cells) < 2:
        raise ValueError(f"{path} has no rows below its header")
    table = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    table.attrs["separator"] = sep
    return table


def _candidates(separator: str | None) -> str:
    if separator is None:
        return _SEPARATORS
    if separator in ("tab", "\\t"):
        return "\t"
    if len(separator) != 1:
        raise ValueError(f"separator must be one character or 'tab', but is {separator!r}")
    return separator


@dataclasses.dataclass(frozen=True)
class Table:
    """A DataFrame whose numbers may still be text, and how they are spelled."""

    frame: pd.DataFrame
    decimal: str | None = None
    thousands: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.frame, pd.DataFrame):
            raise ValueError(f"table must be a pandas DataFrame, not {type(self.frame).__name__}")
        if self.decimal not in (None, ".", ",") or (self.decimal or ".") == self.thousands:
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
            self._require_plain_points(column)
            parsed = pd.to_numeric(self._plain(column), errors="coerce")
            values = parsed.to_numpy(np.float64, na_value=np.nan)
        unreadable = ~np.isfinite(values)
        unreadable[unreadable] = ~_is_empty(column[unreadable], _NO_NUMBER)
        if unreadable.any():
            cell = str(column[unreadable].iloc[0])
            if re.fullmatch(r"[-+]?[\d.,'\s]*\d([eE][-+]?\d+)?", cell):
                other_decimal = _option("decimal", "." if self.decimal == "," else ",")
                hint = f"; name its marks, as in {other_decimal} or thousands=... (--thousands)"
            hint = hint or "; save the column as plain numbers, or as TRUE and FALSE"
            place = _place(column, unreadable)
            raise ValueError(f"{place} holds {cell!r}, which is not a finite number{hint}")
        return values

    def _require_plain_points(self, column: pd.Series) -> None:
        """Semicolons come with decimal commas, where 1.200 beside 950 means twelve hundred."""
        if self.decimal is None and self.frame.attrs.get("separator") == ";":
            dotted = column.str.contains(".", regex=False).to_numpy(bool)
            in_groups = column[dotted].str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}").all()
            if dotted.any() and in_groups and column.str.fullmatch(r"-?\d{1,3}").any():
                raise ValueError(
                    f"{_place(column, dotted)} holds {column[dotted].iloc[0]!r}, whose point may "
                    f"mark thousands; say which with {_option('decimal', '.')}, or with "
                    f"{_option('decimal', ',')} and {_option('thousands', '.')}"
                )

    def _plain(self, column: pd.Series) -> pd.Series:
        cells = (str(cell).replace("\N{MINUS SIGN}", "-") for cell in column.to_numpy(object))
        text = pd.Series([_TRUTH_VALUES.get(cell, cell) for cell in cells], dtype=object)
        if self.thousands:
            mark = "[ \xa0\u202f]" if self.thousands == " " else re.escape(self.thousands)
            grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:[.,]\d*)?")
            text = text.mask(grouped, text.str.replace(mark + r"(?=\d{3})", "", regex=True))
        # Swapped, so that a point is refused where the decimal mark is a comma.
        return text.str.translate(str.maketrans(",.", ".,")) if self.decimal == "," else text


def rewards_by_arm(
    table: Table,
    arm: Hashable | list[Any] | None,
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
    for label in (str(part) for x in found for part in (x if isinstance(x, tuple) else [x])):
        if "\n" in label and table.frame.attrs.get("separator", "\0") in label:
            raise ValueError(f"the label {label[:60]!r} has swallowed other rows; close its quote")
    return {label: values[~np.isnan(values)] for label, values in found.items()}


def measurements(
    table: Table, target: Hashable, inputs: Sequence[Hashable] | None, skip_empty: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs, with one row a measurement, and the targets."""
    choose = "choose the columns with inputs=[...] (--inputs)"
    targets = table.column("target", target)
    names = [inputs] if isinstance(inputs, str) else inputs
    if names is None:
        names = [name for name in table.frame.columns if name != targets.name]
        if any(name == "" or str(name).startswith("Unnamed: ") for name in names):
            raise ValueError(f"a column has no name; {choose}, or, {_SKIP_TITLE}")
    columns = [table.column("inputs", name) for name in names]
    if not columns or targets.name in [column.name for column in columns]:
        raise ValueError(f"inputs must name one or more columns other than {targets.name!r}")
    y = table.numbers(targets)
    _require_no_total(table, y)
    values = np.column_stack([*(table.numbers(column, f"; {choose}") for column in columns), y])
    holes = np.isnan(values)
    for column, empty in zip([*columns, targets], holes.T, strict=True):
        _require_filled(column, empty & ~holes.all(1), skip_empty)
    values = values[~holes.any(1)]
    for column, numbers in zip(columns, values.T, strict=False):
        if (
            inputs is None
            and len(columns) > 1
            and len(numbers) > 9
            and (np.diff(numbers) == 1).all()
        ):
            raise ValueError(f"column {column.name!r} only counts the rows; {choose}")
    return values[:, :-1], values[:, -1]


def _from_rows(
    table: Table, arm: Hashable | list[Any], reward: Hashable, skip_empty: bool
) -> dict[Any, np.ndarray]:
    names = arm if isinstance(arm, list) else [arm]
    columns, rewards = [table.column("arm", x) for x in names], table.column("reward", reward)
    if not columns or rewards.name in [column.name for column in columns]:
        raise ValueError(f"arm must name one or more columns other than {rewards.name!r}")
    values, unlabelled = table.numbers(rewards), np.zeros(len(rewards), bool)
    for column in columns:
        unlabelled |= _is_empty(column)
        if (orphans := unlabelled & ~np.isnan(values)).any():
            raise ValueError(f"{_place(column, orphans)} is empty, so its reward has no arm")
    _require_filled(rewards, np.isnan(values) & ~unlabelled, skip_empty)
    _require_no_total(table, values)
    keys = [(x.astype(str) if columns[1:] else x).to_numpy(object)[~unlabelled] for x in columns]
    groups = pd.Series(values[~unlabelled]).groupby(keys if keys[1:] else keys[0], sort=False)
    return {label: group.to_numpy() for label, group in groups}


def _from_columns(
    table: Table, names: Sequence[Hashable] | None, skip_empty: bool
) -> dict[Any, np.ndarray]:
    choose = "choose the arms with columns=[...] (--columns)"
    if names is None:
        names = list(table.frame.columns)
        if "" in names:
            raise ValueError(f"a column has no name; {choose}, or, {_SKIP_TITLE}")
        if all(isinstance(x, str) and re.fullmatch(r"-?\d+\.\d+", x) for x in names):
            raise ValueError(f"the header holds numbers; add one that names the arms, or {choose}")
    hint = (
        "; if each row is an observation, name the columns with arm=... and reward=... "
        f"(--arm, --reward), or else {choose}; {_SKIP_TITLE}"
    )
    found = {}
    for column in (table.column("columns", name) for name in names):
        found[column.name] = values = table.numbers(column, hint)
        _require_no_total(table, values)
        more_below = np.cumsum(~np.isnan(values[::-1]))[::-1] > 0
        _require_filled(column, np.isnan(values) & more_below, skip_empty)
    return found


def _require_no_total(table: Table, values: np.ndarray) -> None:
    if len(values) > 2 and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3):
        words = (_folded(cell).rstrip(":") for cell in table.frame.iloc[-1])
        if any(word in ("total", "totals", "grand total", "sum") for word in words):
            raise ValueError(f"row {table.frame.index[-1]} is a total of those above; delete it")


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
