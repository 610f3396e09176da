"""Experience, both as the fragments that runners send and as the minibatches that a loss reads.

A fragment holds an example's number, the choices and the rewards, and for some algorithms costs or
log-probabilities. It holds no observations: the learner rebuilds those by replaying the choices in its own
environment.
"""

import heapq
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from torch import Tensor

from rllib_parse.core.protocol import LabelledState, PackedEnv, Trajectory
from rllib_parse.nn.interface import Batch, Model, RewardModel
from rllib_parse.nn.transfer import upload


class Fragment(NamedTuple):
    """Consecutive steps of one episode.

    Attributes:
        trajectory: The episode up to the fragment's last step. The fragment begins at `trajectory.first`.
        rewards: [steps]: the reward of each of the fragment's steps.
        terminated: Whether the last step ended the episode, other than by truncation.
    """

    trajectory: Trajectory
    rewards: np.ndarray
    terminated: bool


class OffPolicyFragment(NamedTuple):
    """A `Fragment` from a runner whose weights lag, with the log-probability of each step's choice."""

    trajectory: Trajectory
    rewards: np.ndarray
    terminated: bool
    log_probabilities: np.ndarray


class CostedFragment(NamedTuple):
    """A `Fragment` with the cost of each candidate of each step, which is NaN if it was not tried."""

    trajectory: Trajectory
    rewards: np.ndarray
    terminated: bool
    costs: np.ndarray
    weights: np.ndarray  # [steps]: the weight of each in the loss.


def step_count(fragments: Sequence[Fragment | CostedFragment]) -> int:
    """Returns the total number of steps in `fragments`."""
    return sum(len(fragment.rewards) for fragment in fragments)


def split_evenly(fragments: Sequence[Fragment], count: int) -> list[list[Fragment]]:
    """Splits fragments into `count` minibatches of about equal steps. If there are too few, some repeat."""
    minibatches: list[list[Fragment]] = [[] for _ in range(count)]
    smallest_first = [(0, index) for index in range(count)]  # A heap of each minibatch's steps and index.
    for fragment in fragments:
        steps, index = smallest_first[0]
        minibatches[index].append(fragment)
        heapq.heapreplace(smallest_first, (steps + len(fragment.rewards), index))
    return [minibatch or [fragments[index % len(fragments)]] for index, minibatch in enumerate(minibatches)]


class SerializedFragments(list[Fragment]):
    """A list of fragments that pickles as one array for each field, and unpickles as a plain list.

    Pickling an array costs far more than its bytes do, and a round has hundreds of small ones.
    """

    def __reduce__(self) -> tuple[Callable[..., list[Fragment]], tuple[object, ...]]:
        fragment_classes = {type(fragment) for fragment in self}
        if len(fragment_classes) != 1:
            return list, (list(self),)
        trajectories, *other_fields = zip(*self, strict=True)
        fields = [*zip(*trajectories, strict=True), *other_fields]
        return _rebuild_fragments, (fragment_classes.pop(), [_join_field(field) for field in fields])


# One field of many fragments: concatenated arrays and their lengths, or the values as they are and None.
_JoinedField = tuple[Any, list[int] | None]


def _join_field(values: Sequence[Any]) -> _JoinedField:
    are_vectors = all(isinstance(value, np.ndarray) and value.ndim == 1 for value in values)
    if are_vectors and len({array.dtype for array in values}) == 1:
        return np.concatenate(values), [len(array) for array in values]
    return values, None


def _split_field(field: _JoinedField) -> Sequence[Any]:
    values, lengths = field
    if lengths is None:
        return values
    return [values[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]


def _rebuild_fragments(fragment_class: type[Fragment], fields: list[_JoinedField]) -> list[Fragment]:
    examples, choices, first_steps, *other_fields = map(_split_field, fields)
    trajectories = map(Trajectory, examples, choices, first_steps)
    return list(map(fragment_class, trajectories, *other_fields))


def weighted_mean(values: Tensor, importance: Tensor | None) -> Tensor:
    """Returns the mean of the values, each multiplied by its importance weight if there are any."""
    return (values if importance is None else values * importance).mean()


def standardised(values: Tensor) -> Tensor:
    """Returns `values` less their mean, divided by their standard deviation plus a small constant."""
    return (values - values.mean()) / (values.std(correction=0) + 1e-6)


class Batched(Protocol):
    """A minibatch that a model can score, such as `Steps` or `States`."""

    @property
    def batch(self) -> Batch: ...


class States:
    """A minibatch of labelled states, on the model's device.

    Attributes:
        batch: Their observations.
        costs: [candidates]: the cost of each.
    """

    def __init__(self, states: Sequence[LabelledState], env: PackedEnv, model: Model) -> None:
        self.batch = model.tensors(env.replay([state.trajectory for state in states]))
        costs = np.concatenate([state.costs for state in states])
        self.costs: Tensor = upload({"costs": costs}, model.device)["costs"]


class OldPolicy(NamedTuple):
    """What PPO computes before its first epoch, under the weights that it then has. Each is [steps].

    Clipping keeps the policy near those weights, and `importance` corrects for runners that had older ones.
    """

    log_probabilities: Tensor
    returns: Tensor
    advantages: Tensor
    importance: Tensor | None = None


class Steps:
    """A minibatch of fragments, with their observations rebuilt. Its tensors are on the model's device.

    A fragment of n steps has n + 1 states. Step `i` leads from row `state[i]` of `batch.states` to the next
    row, by the candidate in row `taken[i]` of `batch.candidates`.

    Attributes:
        observations: The packed observations of all the states, as NumPy arrays.
        batch: The same as tensors.
        state: [steps]: the row of the state that each step was taken from.
        taken: [steps]: the row of the candidate that was chosen.
        rewards: [steps], in NumPy.
        is_last: [steps], in NumPy: whether the step is its fragment's last.
        terminated: [steps], in NumPy: whether the step ended its episode, other than by truncation.
        costs: [candidates], from `CostedFragment`s, or else None. They are NaN in a fragment's last state.
        behaviour_log_probabilities: [steps], from `OffPolicyFragment`s, or else None.
        reward_inputs: What a `RewardModel` needs from the environment.
        learned_rewards: [states], once a `RewardModel` has appraised the batch.
        old_policy: Is set by PPO before its first epoch.
    """

    def __init__(self, fragments: Sequence[Fragment], env: PackedEnv, model: Model) -> None:
        trajectories = [fragment.trajectory for fragment in fragments]
        self.observations = env.replay(trajectories)
        self.batch = model.tensors(self.observations)
        self.rewards = np.concatenate([fragment.rewards for fragment in fragments])
        lengths = [len(fragment.rewards) for fragment in fragments]
        # Each earlier fragment has one more state than steps.
        state = np.arange(len(self.rewards)) + np.repeat(np.arange(len(fragments)), lengths)
        choices = np.concatenate([trajectory.choices[trajectory.first :] for trajectory in trajectories])
        self.is_last = np.zeros(len(state), bool)
        self.is_last[np.cumsum(lengths) - 1] = True
        self.terminated = np.zeros(len(state), bool)
        self.terminated[self.is_last] = [fragment.terminated for fragment in fragments]

        arrays: dict[str, object] = {
            "state": state,
            "taken": self.observations.candidates.offsets[state] + choices,
            "outcomes": np.array([self.rewards, ~self.terminated, ~self.is_last], np.float32),
        }
        if hasattr(fragments[0], "costs"):
            arrays["costs"] = self._costs_by_candidate(cast(Sequence[CostedFragment], fragments))
        if hasattr(fragments[0], "log_probabilities"):
            arrays["behaviour_log_probabilities"] = np.concatenate(
                [fragment.log_probabilities for fragment in cast(Sequence[OffPolicyFragment], fragments)]
            )
        if isinstance(model, RewardModel):
            examples = [trajectory.example for trajectory in trajectories]
            arrays["reward_inputs"] = dict(env.reward_inputs(examples))

        tensors = upload(arrays, model.device)
        self.state: Tensor = tensors["state"]
        self.taken: Tensor = tensors["taken"]
        self.costs: Tensor | None = tensors.get("costs")
        self.behaviour_log_probabilities: Tensor | None = tensors.get("behaviour_log_probabilities")
        self.reward_inputs: dict[str, Tensor] = tensors.get("reward_inputs", {})
        self.learned_rewards: Tensor | None = None
        self.old_policy: OldPolicy | None = None
        self._outcomes: Tensor = tensors["outcomes"]  # [3, steps]: reward, not terminated, and not last.
        self._max_length = max(lengths)

    def _costs_by_candidate(self, fragments: Sequence[CostedFragment]) -> np.ndarray:
        """Returns the costs end to end, with NaN for the candidates of each fragment's last state."""
        last_states = self.observations.states.offsets[1:] - 1
        candidate_counts = self.observations.candidates.sizes[last_states]
        unknown = np.full(candidate_counts.max(), np.nan, np.float32)
        parts = []
        for fragment, candidate_count in zip(fragments, candidate_counts.tolist(), strict=True):
            parts += [fragment.costs, unknown[:candidate_count]]
        return np.concatenate(parts)

    def importance(self, log_probabilities: Tensor) -> Tensor | None:
        """Returns V-trace's importance weights: the learner's probability over the runner's, capped at 1.

        Args:
            log_probabilities: [steps]: of each step's choice, under the learner's weights.

        Returns:
            The weights [steps], or None if the runners' weights did not lag.
        """
        if self.behaviour_log_probabilities is None:
            return None
        return (log_probabilities.detach() - self.behaviour_log_probabilities).clamp(max=0).exp()

    def leave_one_out(self, samples: int) -> Tensor:
        """Returns advantages [steps]: how far each episode beat the others of its example, standardised.

        The fragments must be whole episodes, with the `samples` episodes of each example adjacent.
        """
        episode_of_step = self.batch.states.group[self.state]
        returns = self._outcomes.new_zeros(len(self.batch.states.sizes))
        returns.index_add_(0, episode_of_step, self._total_rewards)
        by_example = returns.view(-1, samples)
        return standardised((by_example - by_example.mean(1, keepdim=True)).flatten())[episode_of_step]

    @property
    def _total_rewards(self) -> Tensor:
        """[steps]: the environment's reward, plus any learned reward for the state that is reached."""
        rewards = self._outcomes[0]
        if self.learned_rewards is None:
            return rewards
        return rewards + self.learned_rewards.detach()[self.state + 1]

    def returns(
        self, state_values: Tensor, gamma: float, lambda_: float, importance: Tensor | None = None
    ) -> Tensor:
        """Computes λ-returns. A fragment that did not terminate bootstraps from its last state.

        Args:
            state_values: [states].
            gamma: The discount.
            lambda_: From 0, for one-step targets, to 1.
            importance: [steps]. With it, the returns are V-trace's: the trace from each step is scaled by the
                weight of the next one.

        Returns:
            The returns [steps], with no gradient.
        """
        rewards = self._total_rewards
        _, not_terminated, has_next = self._outcomes
        trace = lambda_ * (has_next if importance is None else has_next * importance.roll(-1))
        returns = rewards + gamma * (1 - trace) * not_terminated * state_values.detach()[self.state + 1]
        # Each return still lacks `factor` times the return `offset` steps later. Doubling the offset adds
        # those in a logarithmic number of passes, in place of a loop over steps.
        factor = gamma * trace
        offset = 1
        while lambda_ and offset < self._max_length:
            returns = returns.addcmul(factor, returns.roll(-offset))
            factor = factor * factor.roll(-offset)
            offset *= 2
        return returns
