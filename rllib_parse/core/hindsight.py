"""What an environment offers, if an agent can learn from its own ended episodes."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from rllib_parse.core.protocol import Trajectory


class LabelledState(NamedTuple):
    """A visited state, which is the last of `trajectory`, and what its actions turned out to cost."""

    trajectory: Trajectory
    costs: np.ndarray  # [candidates] float32. Those on a shortest way are 0.


@runtime_checkable
class LooksBack(Protocol):
    """A `PackedEnv` that `--algo hindsight` can train on."""

    def labelled_states(self, trajectory: Trajectory, steps: np.ndarray) -> list[LabelledState]:
        """One for the state before each of `steps`, which ascend. An episode that failed has none.

        The costs are those of the shortest way to the episode's own result, by what the episode itself
        built. They owe nothing to an oracle, or to rewards that an oracle shapes.
        """
