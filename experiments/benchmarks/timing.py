"""What the benchmarks share."""

import argparse
import math
import resource
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax


class Timing(NamedTuple):
    seconds: float  # the best warm call
    compiling: float  # what the first call took beyond that
    result: Any


class Case(NamedTuple):
    """One call of ours, and one of a peer's, which takes no arguments."""

    name: str
    ours: Callable[..., Any]
    arguments: tuple[Any, ...]
    theirs: Callable[[], Any]
    peer: str
    size: str
    interface: str = "eager"
    is_traceable: bool = True
    agrees: bool = False  # whether the two give the same numbers, which is then checked
    peer_factor: float = 1  # how many of the peer's calls do the same job


def timed(function: Callable[..., Any], *arguments: Any, seconds: float = 3) -> Timing:
    """Call it once cold, and then warm for so many seconds, and at least once."""

    def call() -> tuple[float, Any]:
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        return time.perf_counter() - start, result

    cold, best, end = call()[0], math.inf, time.perf_counter() + seconds
    while best == math.inf or time.perf_counter() < end:
        warm, result = call()
        best = min(best, warm)
    return Timing(best, cold - best, result)


def row(*cells: Any) -> None:
    texts = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in cells if not isinstance(x, str))
    print("|", " | ".join(x if isinstance(x, str) else next(texts) for x in cells), "|", flush=True)


def require_same_regret(ours: Any, theirs: Any) -> None:
    difference = ours.mean() - theirs.mean()
    error = (ours.var() / len(ours) + theirs.var() / len(theirs)) ** 0.5
    if len(ours) > 1 and abs(difference) > 4 * error:
        raise SystemExit(f"the regrets differ by {difference:.3g} +- {error:.2g}")


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB


def main(description: str | None, parts: Mapping[str, Callable[[], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="?", choices=parts, default=next(iter(parts)))
    part = parts[parser.parse_args().part]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    part()
