"""Axes, and users' text on them exactly as it was typed."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # it chooses a back end, which a given Axes does not need

        ax = pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be a Matplotlib Axes, but is {ax!r}")
    return ax


def line_style(index: int) -> str:
    """A new dash for each time that the ten default colours come round."""
    return ("-", "--", "-.", ":")[index // 10 % 4]


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    """Extend the legend. Labels are set afterwards, as Matplotlib hides one that starts with _."""
    for handle, label in zip(handles, labels, strict=True):
        handle.set_label(str(label))  # for a legend of the user's own
    if earlier := ax.get_legend():
        handles = [*earlier.legend_handles, *handles]
        labels = [*(text.get_text() for text in earlier.get_texts()), *labels]
    texts = ax.legend(handles, ["label"] * len(handles), fontsize="small").get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set_text(str(label))
    verbatim(texts)


def verbatim(texts: Iterable[Text]) -> None:
    """Read no mathematics into the texts, and add installed fonts that have their characters."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        usual = font_manager.findfont(text.get_fontproperties())
        missing = _missing(usual, frozenset(filter(str.isprintable, text.get_text())))
        text.set_fontfamily([*text.get_fontfamily(), *_families_with(missing)])


@functools.lru_cache(maxsize=1024)
def _families_with(characters: frozenset[str]) -> list[str]:
    families = []
    for path in _system_fonts() if characters else []:
        try:
            still_missing = _missing(path, characters)
            if still_missing != characters:
                font_manager.fontManager.addfont(path)  # it may be newer than Matplotlib's list
                families.append(font_manager.get_font(path).family_name)
                characters = still_missing
        except (OSError, RuntimeError):  # a font that Matplotlib cannot draw with
            continue
        if not characters:
            break
    return families


@functools.cache
def _system_fonts() -> list[str]:
    paths = font_manager.findSystemFonts()
    return sorted(path for path in paths if "lastresort" not in Path(path).name.lower())


def _missing(path: str, characters: frozenset[str]) -> frozenset[str]:
    font = font_manager.get_font(path)
    return frozenset(letter for letter in characters if not font.get_char_index(ord(letter)))
