"""Compiling the program that takes a block of runs from checkpoint to checkpoint."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandit._pytree import Skeleton
from jbandit.engine import tally
from jbandit.engine.tally import Outcome, Reading, Record, Tally
from jbandit.numerics import lanes
from jbandit.problem import Problem

_NUMBER = jax.ShapeDtypeStruct((), np.uint32)  # a seed, or a run's number
_STEP = jax.ShapeDtypeStruct((), np.int32)


class Block(NamedTuple):
    """The arrays of many tallies. None stands where an array is in the other list."""

    shared: list[Any]  # the same in every run, such as the step count or a prior
    own: list[Any]  # with an axis of runs


@dataclasses.dataclass(frozen=True)
class Program:
    """All that is compiled in. Hyperparameters, seeds and checkpoints are arguments."""

    parts: Skeleton  # of the policy and the environment
    record: Record
    structure: Any  # of a tally
    varies: tuple[bool, ...]  # which of a tally's arrays differ between runs
    width: int = 1  # runs in a block
    capacity: int = 1  # readings in one call
    runs_last: bool = False

    def pack(self, one: Tally) -> Block:
        pairs = list(zip(jax.tree.leaves(one), self.varies, strict=True))
        return Block(
            [None if varies else leaf for leaf, varies in pairs],
            [leaf if varies else None for leaf, varies in pairs],
        )

    def unpack(self, shared: list[Any], own: list[Any]) -> Tally:
        leaves = [
            mine if common is None else common for common, mine in zip(shared, own, strict=True)
        ]
        return jax.tree.unflatten(self.structure, leaves)

    def update(self, function: Callable[[Tally], Tally], block: Block) -> Block:
        def one(own: list[Any]) -> tuple[Any, Any]:
            shared, own = self.pack(function(self.unpack(block.shared, own)))
            return shared, own

        return Block(*self._over_runs(one, block.own))

    def measure(self, function: Callable[[Tally], Any], block: Block) -> Any:
        """Results have runs first."""
        _, results = self._over_runs(
            lambda own: ((), function(self.unpack(block.shared, own))), block.own
        )
        return jax.tree.map(lambda x: jnp.moveaxis(x, -self.runs_last, 0), results)

    def _over_runs(self, function: Callable[[Any], tuple[Any, Any]], batch: Any) -> tuple[Any, Any]:
        if self.width == 1:  # batching would turn slices into gathers, and branches into selects
            shared, own = function(jax.tree.map(lambda x: x[0], batch))
            return shared, jax.tree.map(lambda x: x[None], own)
        if self.runs_last:
            return lanes.vmap_last(function, batch)
        return jax.vmap(function, out_axes=(None, 0))(batch)


class Survey(NamedTuple):
    """What tracing one run reveals, before anything is compiled or allocated."""

    program: Program
    own: list[Any]  # the shapes of the arrays that each run has to itself
    reading: Reading  # and of one reading
    multiplies_matrices: bool


def survey(parts: Skeleton, arrays: list[Array], problem: Problem, record: Record) -> Survey:
    """Trace one run, and find which of its arrays can be kept once for a whole block."""

    def filled(function: Callable[..., Any], *static: Any) -> Callable[..., Any]:
        return lambda arrays, *rest: function(*parts.fill(arrays), record, *static, *rest)

    start, step, read = filled(tally.start, problem), filled(tally.step), filled(tally.read)
    fixed = [False] * (len(arrays) + 1)
    starting, one = jax.make_jaxpr(start, return_shape=True)(arrays, _NUMBER, _NUMBER)
    stepping = jax.make_jaxpr(step)(arrays, _STEP, one)
    varies, grown = None, lanes.dependent_outputs(starting, [*fixed, True])
    while varies != grown:
        varies = grown
        after_step = lanes.dependent_outputs(stepping, fixed + varies)
        grown = [before or after for before, after in zip(varies, after_step, strict=True)]
    program = Program(parts, record, jax.tree.structure(one), tuple(grown))
    reading = jax.eval_shape(read, arrays, _STEP, one)
    return Survey(
        program, program.pack(one).own, reading, lanes.multiplies_matrices(stepping.jaxpr)
    )


def start(
    program: Program, problem: Problem, arrays: list[Array], seed: Array, first: Array
) -> Block:
    """The block that begins with run number `first`."""
    policy, env = program.parts.fill(arrays)

    def one(number: Array) -> tuple[Any, ...]:
        return tuple(program.pack(tally.start(policy, env, program.record, problem, seed, number)))

    numbers = first + jnp.arange(program.width, dtype=first.dtype)
    return Block(*jax.vmap(one, out_axes=(None, -program.runs_last))(numbers))


def advance(
    program: Program, arrays: list[Array], block: Block, stops: Array, n_stops: Array
) -> tuple[Block, Reading, Outcome]:
    """Run from step `stops[0]`, taking a reading at each of the `n_stops` that follow.

    Readings have the axes (stop, run, ...).
    """
    policy, env = program.parts.fill(arrays)

    def step(t: Array, block: Block) -> Block:
        return program.update(functools.partial(tally.step, policy, env, program.record, t), block)

    def read(t: Array, block: Block) -> Reading:
        return program.measure(functools.partial(tally.read, policy, env, program.record, t), block)

    def to_next_stop(i: Array, carry: tuple[Block, Reading]) -> tuple[Block, Reading]:
        block, readings = carry
        block = lax.fori_loop(stops[i], stops[i + 1], step, block)
        row = read(stops[i + 1], block)
        return block, jax.tree.map(lambda table, x: table.at[i].set(x), readings, row)

    row = jax.eval_shape(read, stops[0], block)
    blank = jax.tree.map(lambda x: jnp.zeros((program.capacity, *x.shape), x.dtype), row)
    block, readings = lax.fori_loop(0, n_stops, to_next_stop, (block, blank))
    outcome = program.measure(functools.partial(tally.finish, env, stops[n_stops]), block)
    return block, readings, outcome
