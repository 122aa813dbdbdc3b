"""What the engine asks of a policy."""

import abc
from typing import Any

from jax import Array

from jbandit._pytree import Module
from jbandit.problem import Problem


class Policy(Module):
    """A rule for choosing actions, written for one run as pure functions of a state.

    The fields are its hyperparameters. Floats and arrays can change without compiling again;
    integers, strings and functions are compiled in. The state is any pytree of arrays whose shapes
    stay the same from step to step.
    """

    @abc.abstractmethod
    def init(self, problem: Problem) -> Any:
        """The state before the first step."""

    @abc.abstractmethod
    def select(self, key: Array, state: Any, context: Any = None) -> Array:
        """The next action."""

    @abc.abstractmethod
    def update(self, state: Any, action: Array, reward: Array, context: Any = None) -> Any:
        """The state after `action` has paid `reward`."""

    @abc.abstractmethod
    def recommend(self, state: Any) -> Array:
        """The action that the policy believes best."""
