"""The shape of a block of runs that suits the machine."""

import dataclasses

import jax
import numpy as np

from jbandit._pytree import n_bytes
from jbandit.engine.blocks import Program, Survey
from jbandit.numerics.lanes import COMPILES_WHOLE_LOOPS

_LANES = 8  # float32 numbers in a SIMD register
_CPU_WIDTH_SCALE = 2000 if COMPILES_WHOLE_LOOPS else 5000  # fitted on 2 to 1,000 arms
_CACHE_BYTES = 2**19  # the second level, of one core
_ACCELERATOR_BLOCK_BYTES = 2**27
_READING_BYTES = 2**22


def lay_out(survey: Survey, share: int, horizon: int) -> Program:
    """For a worker's `share` of the runs. Widths are powers of two, so that few need compiling."""
    run_bytes, enough = n_bytes(survey.own), 2 ** (share - 1).bit_length()
    # A wider block spreads each kernel's overhead, and a narrower one stays in the cache.
    balanced = _CPU_WIDTH_SCALE / run_bytes**0.5
    if jax.default_backend() != "cpu":
        best = min(_ACCELERATOR_BLOCK_BYTES / run_bytes, enough)
    elif run_bytes > _CACHE_BYTES:
        best = 1
    elif survey.multiplies_matrices:
        # A product's rounding depends on its shape, which must then not depend on the runs.
        best = max(balanced, 2 * _LANES)
    elif share <= _LANES // 2:
        best = 1
    else:
        # Many short runs are widened further, to spread the cost of a call.
        widened = min(2**25 / horizon, _CACHE_BYTES) / run_bytes if share > 1024 else 0
        best = min(max(balanced, widened, _LANES), enough)
    width = 2 ** max(int(best).bit_length() - 1, 0)
    capacity = int(np.clip(_READING_BYTES // (width * n_bytes(survey.reading)), 1, 128))
    runs_last = width >= _LANES and not survey.multiplies_matrices
    return dataclasses.replace(survey.program, width=width, capacity=capacity, runs_last=runs_last)
