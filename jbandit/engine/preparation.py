"""The work on the host that comes before a study is compiled."""

from typing import Any

import jax

from jbandit._checks import is_traced
from jbandit.posteriors import Posterior


def prepared(parts: Any, horizon: int) -> Any:
    """Policies and environments with each concrete prior in them prepared, once."""
    done: dict[int, Posterior] = {}

    def prepare(node: Any) -> Any:
        if not isinstance(node, Posterior) or is_traced(node):
            return node
        if id(node) not in done:
            done[id(node)] = node.prepare(horizon)
        return done[id(node)]

    with jax.core.eval_context():
        return jax.tree.map(prepare, parts, is_leaf=lambda node: isinstance(node, Posterior))
