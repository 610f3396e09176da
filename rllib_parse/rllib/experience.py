"""Fragments on their way between processes.

Experience as it is sent and stored, and as a learner needs it.
"""

import heapq
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rllib_parse.core.protocol import LabelledState, PackedEnv, Trajectory
from rllib_parse.nn.interface import Model, RewardModel
from rllib_parse.nn.transfer import upload


class Fragment(NamedTuple):
    """Consecutive steps of one episode. It holds no observations: the environment replays them."""

    trajectory: Trajectory
    rewards: np.ndarray  # For the steps from `trajectory.first` on.
    terminated: bool


class OffPolicyFragment(NamedTuple):
    """A `Fragment` from a runner whose weights lag, with the log-probability of each step's choice."""

    trajectory: Trajectory
    rewards: np.ndarray
    terminated: bool
    log_probabilities: np.ndarray


class CostedFragment(NamedTuple):
    """A `Fragment`, with the cost of each candidate of each step. One that was not tried has NaN."""

    trajectory: Trajectory
    rewards: np.ndarray
    terminated: bool
    costs: np.ndarray
    weights: np.ndarray  # By step: how much it counts in the loss.


def step_count(fragments: Sequence[Fragment | CostedFragment]) -> int:
    return sum(len(fragment.rewards) for fragment in fragments)


def split_evenly(fragments: Sequence[Fragment], hands: int) -> list[list[Fragment]]:
    """Splits fragments into `hands` minibatches of about equal steps. Some repeat if there are too few."""
    minibatches: list[list[Fragment]] = [[] for _ in range(hands)]
    sizes = [(0, number) for number in range(hands)]
    for fragment in fragments:
        size, number = sizes[0]
        minibatches[number].append(fragment)
        heapq.heapreplace(sizes, (size + len(fragment.rewards), number))
    return [own or [fragments[index % len(fragments)]] for index, own in enumerate(minibatches)]


def weighted_mean(values: Tensor, importance: Tensor | None) -> Tensor:
    return (values if importance is None else values * importance).mean()


def standardised(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + 1e-6)


class States:
    """A minibatch of labelled states, with their observations rebuilt. `costs` is [candidates]."""

    def __init__(self, labelled: Sequence[LabelledState], env: PackedEnv, model: Model) -> None:
        self.batch = model.tensors(env.replay([one.trajectory for one in labelled]))
        costs = np.concatenate([one.costs for one in labelled])
        self.costs: Tensor = upload({"costs": costs}, model.device)["costs"]


class OldPolicy(NamedTuple):
    """Each is [steps], under the weights that the round's learning began with.

    PPO's clipping keeps the policy near those, and `importance` corrects for runners that had older ones.
    """

    log_probabilities: Tensor
    returns: Tensor
    advantages: Tensor
    importance: Tensor | None = None


class Steps:
    """A minibatch: fragments with their observations rebuilt, on the model's device.

    Step `i` leads from row `state[i]` of `batch.states` to the next row, by the candidate in row `taken[i]`.
    Some collectors add `costs` [candidates], which are NaN in each fragment's last state, or
    `behaviour_log_probabilities` [steps], which the runner's weights gave to its choices.
    """

    def __init__(self, fragments: Sequence[Fragment], env: PackedEnv, model: Model) -> None:
        self.observations = env.replay([fragment.trajectory for fragment in fragments])
        self.batch, candidates = model.tensors(self.observations), self.observations.candidates
        self.rewards = np.concatenate([fragment.rewards for fragment in fragments])
        sizes = [len(fragment.rewards) for fragment in fragments]
        state = np.arange(len(self.rewards)) + np.repeat(np.arange(len(fragments)), sizes)
        choices = np.concatenate([choices[first:] for (_, choices, first), *_ in fragments])
        self.is_last, self.terminated = np.zeros((2, len(state)), bool)
        self.is_last[np.cumsum(sizes) - 1] = True
        self.terminated[self.is_last] = [fragment.terminated for fragment in fragments]
        arrays: dict[str, object] = {
            "state": state,
            "taken": candidates.offsets[state] + choices,
            "outcomes": np.array([self.rewards, ~self.terminated, ~self.is_last], np.float32),
        }
        labelled: Sequence[Any] = fragments
        if hasattr(fragments[0], "costs"):
            last_sizes = candidates.sizes[self.observations.states.offsets[1:] - 1]
            blank = np.full(last_sizes.max(), np.nan, np.float32)
            pairs = zip(labelled, last_sizes.tolist(), strict=True)
            arrays["costs"] = np.concatenate(
                [part for one, size in pairs for part in (one.costs, blank[:size])]
            )
        if hasattr(fragments[0], "log_probabilities"):
            arrays["behaviour_log_probabilities"] = np.concatenate(
                [one.log_probabilities for one in labelled]
            )
        if isinstance(model, RewardModel):
            arrays["reward_inputs"] = dict(env.reward_inputs([one.trajectory.example for one in fragments]))
        sent = upload(arrays, model.device)
        self.state: Tensor = sent["state"]
        self.taken: Tensor = sent["taken"]
        self.costs: Tensor | None = sent.get("costs")
        self.behaviour_log_probabilities: Tensor | None = sent.get("behaviour_log_probabilities")
        self.reward_inputs: dict[str, Tensor] = sent.get("reward_inputs", {})
        self.learned_rewards: Tensor | None = None  # [states], once a `RewardModel` has appraised the batch.
        self.old_policy: OldPolicy | None = None  # PPO sets it before its first epoch.
        self._outcomes, self._longest = sent["outcomes"], max(sizes)

    def importance(self, log_probabilities: Tensor) -> Tensor | None:
        """[steps]: V-trace's weight, the probability now over the runner's, cut at 1. It needs overlap."""
        if self.behaviour_log_probabilities is None:
            return None
        return (log_probabilities.detach() - self.behaviour_log_probabilities).clamp(max=0).exp()

    def leave_one_out(self, samples: int) -> Tensor:
        """[steps]: how far each step's episode beat the others of its example, standardised.

        The fragments must be whole episodes, with the `samples` of one example together.
        """
        episode = self.batch.states.group[self.state]
        totals = self._outcomes.new_zeros(len(self.batch.states.sizes)).index_add_(0, episode, self._earned)
        by_example = totals.view(-1, samples)
        return standardised((by_example - by_example.mean(1, keepdim=True)).flatten())[episode]

    @property
    def _earned(self) -> Tensor:
        learned = self.learned_rewards
        return self._outcomes[0] if learned is None else self._outcomes[0] + learned.detach()[self.state + 1]

    def returns(
        self, state_values: Tensor, gamma: float, lambda_: float, importance: Tensor | None = None
    ) -> Tensor:
        """[steps]: the λ-returns, from `state_values` [states]. A cut fragment bootstraps from its end.

        With `importance`, it is V-trace's: what follows a step is trusted by the weight of the next one.
        """
        rewards, (_, goes_on, has_next) = self._earned, self._outcomes
        trust = lambda_ * (has_next if importance is None else has_next * importance.roll(-1))
        returns = rewards + gamma * (1 - trust) * goes_on * state_values.detach()[self.state + 1]
        # Each return still lacks `carried` times the one `reach` steps on. Doubling avoids a loop by step.
        carried, reach = gamma * trust, 1
        while lambda_ and reach < self._longest:
            returns = returns.addcmul(carried, returns.roll(-reach))
            carried, reach = carried * carried.roll(-reach), 2 * reach
        return returns


class Shipment(list[Fragment]):
    """Fragments that are pickled field by field, and arrive as a plain list.

    Pickling an array costs far more than its bytes do, and a round has hundreds of small ones.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        if len(kinds := set(map(type, self))) != 1:
            return list, (list(self),)
        trajectories, *fields = zip(*self, strict=True)
        return _unpacked, (kinds.pop(), list(map(_joined, [*zip(*trajectories, strict=True), *fields])))


def _joined(field: Sequence[Any]) -> tuple[Any, list[int] | None]:
    """Arrays of one kind as a single array, with their lengths. Any other values stay as they are."""
    are_arrays = all(isinstance(one, np.ndarray) and one.ndim == 1 for one in field)
    if are_arrays and len({one.dtype for one in field}) == 1:
        return np.concatenate(field), list(map(len, field))
    return field, None


def _unpacked(kind: type[Fragment], joined: list[tuple[Any, list[int] | None]]) -> list[Fragment]:
    examples, choices, firsts, *fields = (
        values if sizes is None else [values[a:b] for a, b in pairwise(accumulate(sizes, initial=0))]
        for values, sizes in joined
    )
    return list(map(kind, map(Trajectory, examples, choices, firsts), *fields))
