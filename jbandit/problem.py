"""What a policy is told before its first step."""

import dataclasses

from jbandit._checks import shape, whole


@dataclasses.dataclass(frozen=True)
class Problem:
    """The static facts of a bandit problem, which may decide the shapes of a policy's state.

    Attributes:
        n_arms: Actions are the integers from 0 to `n_arms - 1`.
        horizon: The number of steps, where it is known.
        context_shape: The shape of each step's context, where there is one.
        delay: How many more pulls are made before a reward is ready.
        batch: The rewards that are ready reach the policy after every so many pulls.
    """

    n_arms: int
    horizon: int | None = None
    context_shape: tuple[int, ...] | None = None
    delay: int = 0
    batch: int = 1

    @property
    def is_prompt(self) -> bool:
        return self.delay == 0 and self.batch == 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_arms", whole("n_arms", self.n_arms))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", whole("horizon", self.horizon))
        if self.context_shape is not None:
            object.__setattr__(self, "context_shape", shape(self.context_shape))
