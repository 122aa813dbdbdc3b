"""Time every public function, policy and command beside a peer, and list the worst gaps.

Each case is timed small and large, cold and warm, and eagerly, under jit and under vmap where JAX
can trace it. Every precision and interpreter gets a process of its own. Needs the `benchmarks`
extra, and about twelve minutes for each process.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import function_cases
import jax
import numpy as np
import pandas as pd
import study_cases
from timing import Case, row, timed

BATCH, SECONDS = 32, 0.1


def cases() -> Iterator[Case]:
    return itertools.chain(function_cases.cases(), study_cases.cases())


def calls(case: Case) -> Iterator[tuple[str, Any, Any, int]]:
    """Each interface, its function and arguments, and how many results a call gives."""
    yield case.interface, case.ours, case.arguments, 1
    if case.is_traceable:
        arrays = jax.device_put(case.arguments)
        yield "jit", jax.jit(case.ours), arrays, 1
        if case.size == "small":
            stacked = jax.jit(jax.vmap(lambda _: arrays))(np.arange(BATCH))
            yield "vmap", jax.jit(jax.vmap(case.ours)), stacked, BATCH


def measure(case: Case) -> Iterator[dict[str, Any]]:
    theirs = timed(case.theirs, seconds=SECONDS)
    for interface, function, arguments, n in calls(case):
        ours = timed(function, *arguments, seconds=SECONDS)
        if case.agrees and n == 1:
            np.testing.assert_allclose(ours.result, theirs.result, 1e-3, 1e-4, err_msg=case.name)
        yield {
            "name": case.name,
            "size": case.size,
            "interface": interface,
            "precision": str(jax.dtypes.canonicalize_dtype(float)),
            "jax": jax.__version__,
            "cold_s": ours.seconds + ours.compiling,
            "warm_ms": 1e3 * ours.seconds / n,
            "peer": case.peer,
            "peer_ms": 1e3 * theirs.seconds * case.peer_factor,
            "ratio": theirs.seconds * case.peer_factor * n / ours.seconds,
        }


def measure_here(pattern: str, path: Path) -> None:
    warnings.filterwarnings("ignore", module="sklearn")  # of fits that end at a bound
    for case in (case for case in cases() if re.search(pattern, case.name)):
        for found in measure(case):
            row(*found.values())
            pd.DataFrame([found]).to_csv(path, mode="a", header=not path.exists(), index=False)


def report(path: Path) -> None:
    table = pd.read_csv(path)
    ratios = table.pivot_table("ratio", ["name", "size", "interface"], ["jax", "precision"])
    text = {"float_format": "{:.3g}".format}
    print("\nThe worst gaps: the peer's time over ours")
    print(ratios.loc[ratios.min(axis=1).nsmallest(25).index].to_string(**text))
    print("\nThe slowest first calls, in seconds")
    print(table.groupby("name").cold_s.max().nlargest(10).to_string(**text))
    print(f"\nWrote {path}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match it")
    parser.add_argument("--bits", nargs="+", choices=["32", "64"], default=["32", "64"])
    parser.add_argument("--python", nargs="+", default=[sys.executable], help="one for each JAX")
    parser.add_argument("--out", type=Path, default=Path("results/everything.csv"))
    parser.add_argument("--here", action="store_true", help="append to --out from this process")
    given = parser.parse_args()
    given.out.parent.mkdir(parents=True, exist_ok=True)
    if given.here:
        measure_here(given.pattern, given.out)
    else:
        given.out.unlink(missing_ok=True)
        for python, bits in itertools.product(given.python, given.bits):
            command = [python, __file__, given.pattern, "--here", "--out", given.out]
            precision = {"JAX_ENABLE_X64": str(bits == "64")}
            subprocess.run(command, env=os.environ | precision, check=True)
        report(given.out)
