"""Compiling a policy's program, and working through its blocks of runs on every core."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from jbandit._pytree import Skeleton, n_bytes, split
from jbandit.engine import blocks, loop
from jbandit.engine.blocks import Program, Survey
from jbandit.engine.layout import lay_out
from jbandit.engine.preparation import fingerprinted
from jbandit.engine.tally import Outcome, Reading, Record
from jbandit.envs import Environment
from jbandit.numerics.lanes import cpu_options
from jbandit.policies import Policy
from jbandit.problem import Problem

_CALL_SECONDS = 0.25  # between updates of the progress bar, and chances to interrupt


def n_workers() -> int:
    """Threads that call the compiled program. An accelerator needs no more than one."""
    if jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Setting(NamedTuple):
    """What a compiled program depends on besides its arguments."""

    backend: str
    x64: bool


class Batch(NamedTuple):
    """What one call of the compiled program found, as NumPy arrays."""

    runs: range
    start: int  # the step from which the call began
    stops: np.ndarray
    readings: Reading  # with the axes (stop, run, ...)
    outcome: Outcome


class Job:
    """All the runs of one policy."""

    def __init__(
        self, policy: Policy, env: Environment, horizon: int, record: Record, runs: int
    ) -> None:
        parts, arrays = split((policy, env))
        self._arrays = [_in_working_precision(array) for array in arrays]
        self._runs = runs
        self._types = tuple(
            jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=jax.typeof(x).weak_type)
            for x in self._arrays
        )
        self._problem = loop.problem_of(env, horizon)
        self._setting = _Setting(jax.default_backend(), jax.enable_x64.value)
        record = fingerprinted(record, policy, self._problem)
        survey = _survey(parts, self._types, self._problem, record, self._setting)
        self._program = lay_out(survey, -(-runs // n_workers()), horizon)
        self.reading = survey.reading
        state_bytes = self._program.width * n_bytes(survey.own)
        readings_bytes = self._program.width * self._program.capacity * n_bytes(survey.reading)
        self.working_bytes = n_workers() * (4 * state_bytes + 2 * readings_bytes)
        self._steps_per_call = max(1, 2**28 // state_bytes)

    def compile(self) -> None:
        compiled = _compiled(self._program, self._types, self._problem, self._setting)
        self._start, self._advance = compiled

    def blocks(self) -> Iterator[range]:
        width = self._program.width
        return (range(i, min(i + width, self._runs)) for i in range(0, self._runs, width))

    def play(self, seed: int, runs: range, stops: np.ndarray) -> Iterator[Batch]:
        """Take one block to the last of `stops`, reading at each and wherever a call must end."""
        block = self._start(self._arrays, np.uint32(seed), np.uint32(runs.start))
        capacity, t = self._program.capacity, 0
        while t < stops[-1]:
            limit = min(t + self._steps_per_call, int(stops[-1]))
            first, last = np.searchsorted(stops, [t, limit], side="right")
            now = stops[first:last][:capacity] if last > first else np.array([limit])
            padded = np.zeros(capacity + 1, np.int32)
            padded[: len(now) + 1] = t, *now
            began = time.perf_counter()
            block, readings, outcome = self._advance(
                self._arrays, block, padded, np.int32(len(now))
            )
            readings = _on_host(readings, np.s_[: len(now), : len(runs)])
            pace = (now[-1] - t) / (time.perf_counter() - began)
            self._steps_per_call = max(1, int(pace * _CALL_SECONDS))
            yield Batch(runs, t, now, readings, _on_host(outcome, np.s_[: len(runs)]))
            t = int(now[-1])


def work_through(
    jobs: Sequence[Job], seed: int, stops: np.ndarray, collect: Callable[[int, Batch], None]
) -> None:
    """Play every block on all cores, and hand each batch to `collect` with its job's index."""
    tasks = ((index, runs) for index, job in enumerate(jobs) for runs in job.blocks())
    lock, ended = threading.Lock(), threading.Event()
    x64 = jax.enable_x64.value

    def next_task() -> tuple[int, range] | None:
        with lock:
            return None if ended.is_set() else next(tasks, None)

    def work() -> None:
        try:
            with jax.enable_x64(x64):  # the caller may have set it for its own thread only
                for index, runs in iter(next_task, None):
                    for batch in jobs[index].play(seed, runs, stops):
                        with lock:
                            collect(index, batch)
                        if ended.is_set():
                            return
        except BaseException:
            ended.set()
            raise

    with ThreadPoolExecutor(n_workers()) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(n_workers())]:
                worker.result()
        finally:
            ended.set()


@functools.lru_cache(maxsize=128)
def _survey(
    parts: Skeleton, types: tuple[Any, ...], problem: Problem, record: Record, _: _Setting
) -> Survey:
    return blocks.survey(parts, list(types), problem, record)


@functools.lru_cache(maxsize=128)
def _compiled(
    program: Program, types: tuple[Any, ...], problem: Problem, setting: _Setting
) -> tuple[Any, Any]:
    """Only `start` depends on the horizon. JAX's own cache spares `advance` a second compiling."""
    start, advance = _jitted(setting.backend, tiny=program.width * problem.n_arms <= 3)
    number, stops = np.uint32(0), np.zeros(program.capacity + 1, np.int32)
    starting = start.trace(program, problem, list(types), number, number)
    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(starting.lower().compile)
        advancing = advance.trace(program, list(types), starting.out_info, stops, stops[0])
        advanced = advancing.lower().compile()
    return started.result(), advanced


@functools.cache
def _jitted(backend: str, tiny: bool) -> tuple[Any, Any]:
    options = cpu_options(tiny) if backend == "cpu" else None
    return (
        jax.jit(blocks.start, static_argnums=(0, 1)),
        jax.jit(blocks.advance, static_argnums=0, compiler_options=options),
    )


def _in_working_precision(array: Any) -> jax.Array:
    """It may have been made while float64 was on."""
    placed = jax.device_put(array)
    is_too_wide = placed.dtype == np.float64 and not jax.enable_x64.value
    return placed.astype(np.float32) if is_too_wide else placed


def _on_host(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda array: np.asarray(array)[index], tree)
