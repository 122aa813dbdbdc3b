"""The work on the host that comes before a study is compiled."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jbandit._checks import is_traced
from jbandit._pytree import jit, on_device
from jbandit.engine.tally import Monitor, Record
from jbandit.policies import Policy
from jbandit.posteriors import Posterior
from jbandit.problem import Problem


def prepared(policies: Any, env: Any, horizon: int) -> tuple[Any, Any]:
    """The policies and the environment, with each concrete prior in them prepared once."""
    done: dict[int, Posterior] = {}

    def prepare(tree: Any, learns: bool) -> Any:
        def one(node: Any) -> Any:
            if not isinstance(node, Posterior) or is_traced(node):
                return node
            if id(node) not in done:
                done[id(node)] = node._prepared(horizon, learns)
            return done[id(node)]

        return jax.tree.map(one, tree, is_leaf=lambda node: isinstance(node, Posterior))

    with jax.core.eval_context():
        return prepare(policies, learns=True), prepare(env, learns=False)


@dataclasses.dataclass(frozen=True)
class _Measurement:
    """A user's function, equal to another if it does the same now.

    Caching by identity would give stale values once a variable that it reads had changed, and
    would compile again for each new lambda.
    """

    function: Callable[[Any], Any] = dataclasses.field(compare=False)
    program: str

    def __call__(self, state: Any) -> jax.Array:
        return jnp.asarray(self.function(state))


def fingerprinted(record: Record, policy: Policy, problem: Problem) -> Record:
    def measurement(name: str, function: Any) -> Any:
        if isinstance(function, Monitor):
            return function
        state = jax.eval_shape(lambda: _init(policy, problem))
        try:
            lowered = jax.jit(lambda state: jnp.asarray(function(state))).lower(state)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"record[{name!r}] must map the state to an array: {error}") from error
        return _Measurement(function, lowered.as_text())

    return tuple((name, measurement(name, function)) for name, function in record)


@jit
def _init(policy: Policy, problem: Problem) -> Any:
    return policy.init(problem)


def in_working_precision(array: Any) -> jax.Array:
    """It may have been made while float64 was on."""
    placed = array if isinstance(array, jax.Array) else on_device(array)
    is_too_wide = placed.dtype == jnp.float64 and not jax.enable_x64.value
    return placed.astype(jnp.float32) if is_too_wide else placed
