"""One step of one run: the only loop body in the library."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandit import _checks
from jbandit._pytree import Module, replace
from jbandit.envs import Environment
from jbandit.numerics import random
from jbandit.numerics.lanes import once
from jbandit.policies import Policy
from jbandit.problem import Problem


class Fault:
    """What can go wrong inside a run. The code travels with the run, and the host raises."""

    NONE, ACTION, REWARD, STATE, RECOMMENDATION = np.arange(5, dtype=np.int32)


CAUSES: dict[Any, str] = {
    Fault.ACTION: "a score was NaN, or the action was not an arm",
    Fault.REWARD: "the environment gave a NaN or infinite reward or regret "
    "(a prior with a tiny nu can draw one that overflows)",
    Fault.STATE: "a NaN appeared in the policy's state",
    Fault.RECOMMENDATION: "the recommendation was not an arm",
}


class Streams(NamedTuple):
    """The first key of each sequence of keys that a run uses, one key a step."""

    policy: random.Words
    drift: random.Words
    context: random.Words
    reward: random.Words


class Run(Module):
    """Everything that one run carries from step to step."""

    streams: Streams
    instance: Any
    state: Any
    n_arms: int = eqx.field(static=True)


class Step(NamedTuple):
    action: Array
    reward: Array
    regret: Array
    fault: Array


def require_parts(policy: Any, env: Any, name: str = "policy") -> None:
    for argument, value, kind in ((name, policy, Policy), ("env", env, Environment)):
        if not isinstance(value, kind):
            raise ValueError(
                f"{argument} must be an instance of a jb.{kind.__name__} subclass, but is {value!r}"
            )


def problem_of(env: Environment, horizon: int) -> Problem:
    """With the horizon, even if the environment leaves it out."""
    return replace(env.problem(horizon), horizon=horizon)


def begin(key: Array, policy: Policy, env: Environment, problem: Problem) -> Run:
    high, low = random.words(key, (len(Streams._fields) + 1,))
    instance_words, *streams = zip(high, low, strict=True)
    instance = env.draw(random.nth_key(instance_words, jnp.int32(0)))
    instance, state = jax.tree.map(strongly_typed, (instance, policy.init(problem)))
    return Run(Streams(*streams), instance, state, problem.n_arms)


def step(policy: Policy, env: Environment, run: Run, t: Array) -> tuple[Run, Step]:
    """Make the pull that follows `t` pulls."""
    policy_key, drift_key, context_key, reward_key = (random.nth_key(x, t) for x in run.streams)
    instance = _like(run.instance, env.advance(drift_key, run.instance, t), "advance", "draw")
    context = env.context(context_key, instance)
    action, valid = as_arm(run, policy.select(policy_key, run.state, context), "select")
    reward = _number(env.reward(reward_key, instance, action, context), "reward")
    regret = _number(env.regret(instance, action, context), "regret")
    state = _like(run.state, policy.update(run.state, action, reward, context), "update", "init")
    finite = jnp.isfinite(reward) & jnp.isfinite(regret)
    fault = jnp.where(valid, jnp.where(finite, Fault.NONE, Fault.REWARD), Fault.ACTION)
    return replace(run, instance=instance, state=state), Step(action, reward, regret, fault)


def last_context(env: Environment, run: Run, t: Array) -> Any:
    """The context of the last of `t` pulls."""
    return env.context(random.nth_key(run.streams.context, t - 1), run.instance)


def as_arm(run: Run, action: Any, method: str) -> tuple[Array, Array]:
    """An arm that is safe to index with, and whether it is the one that was asked for."""
    action = jnp.asarray(action)
    if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
        kind = f"{action.dtype} of shape {action.shape}"
        raise ValueError(f"the policy's {method} must return one integer, but returns {kind}")
    valid = (action >= 0) & (action < run.n_arms)
    return jnp.where(valid, action, 0).astype(jnp.int32), valid


def first_fault(earlier: Array, later: Array) -> Array:
    return jnp.where(earlier == Fault.NONE, later.astype(earlier.dtype), earlier)


def nan_flags(state: Any, largest: float = np.inf) -> Array:
    """Which of a state's arrays hold a NaN. Those that start with one use it as a placeholder."""
    floats = [leaf for leaf in jax.tree.leaves(state) if jnp.issubdtype(leaf.dtype, jnp.inexact)]
    return jnp.array([leaf.size <= largest and jnp.isnan(leaf).any() for leaf in floats], bool)


def has_new_nan(state: Any, initial_flags: Array, largest: float = np.inf) -> Array:
    """Searching only the arrays of up to `largest` numbers."""
    return (nan_flags(state, largest) & ~initial_flags).any()


def strongly_typed(leaf: Any) -> Array:
    array = jnp.asarray(leaf)
    return array.astype(array.dtype) if getattr(array, "weak_type", False) else array


def _number(value: Any, method: str) -> Array:
    if jnp.shape(value):
        raise ValueError(
            f"the environment's {method} must be a scalar, not shape {jnp.shape(value)}"
        )
    return once(jnp.asarray(value, _checks.float_dtype(value)))


def _like(old: Any, new: Any, method: str, first_method: str) -> Any:
    """`new` in the precision of `old`, which it must otherwise match."""

    def describe(state: Any) -> Any:
        return jax.tree.map(lambda leaf: jax.typeof(leaf).str_short(), state)

    def cast(before: Array, after: Any) -> Array:
        after = jnp.asarray(after)
        loses_fractions = jnp.issubdtype(after.dtype, jnp.inexact) > jnp.issubdtype(
            before.dtype, jnp.inexact
        )
        if before.shape != after.shape or loses_fractions:
            raise ValueError
        return after if after.dtype == before.dtype else after.astype(before.dtype)

    try:
        return jax.tree.map(cast, old, new)
    except ValueError:
        raise ValueError(
            f"{method} must return arrays like those from {first_method}, "
            f"but turns {describe(old)} into {describe(new)}"
        ) from None
