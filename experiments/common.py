"""The options and the output that the experiments share."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure


def parser(description: str | None, **sizes: int) -> argparse.ArgumentParser:
    command = argparse.ArgumentParser(description=description)
    for name, default in sizes.items():
        command.add_argument(f"--{name}", type=int, default=default, help="(%(default)s)")
    command.add_argument("--out", type=Path, default=Path("results"), help="folder for the figure")
    return command


def options(description: str | None, **sizes: int) -> argparse.Namespace:
    return parser(description, **sizes).parse_args()


def save(figure: Figure, folder: Path, script: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{Path(script).stem}.png"
    figure.savefig(path, dpi=110)
    print(f"Wrote {path}")
