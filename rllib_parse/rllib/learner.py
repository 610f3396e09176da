"""The array path's Learner. An algorithm's own learner adds only its loss."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from statistics import fmean
from typing import Any, Protocol

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.core.registry import make_packed
from rllib_parse.core.unpacking import Boxes, Padded
from rllib_parse.nn.interface import Batch, Model, Scores
from rllib_parse.nn.transfer import download
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.rllib.experience import Fragment, Steps
from rllib_parse.rllib.loss_columns import BatchColumns, OutputColumns
from rllib_parse.rllib.module import PACKED, observation_boxes
from rllib_parse.rllib.worker_group import Team
from rllib_parse.utils.errors import DivergedError, InputError
from rllib_parse.utils.public import public

Minibatches = Sequence[Sequence[Fragment]]


class Batched(Protocol):
    @property
    def batch(self) -> Batch: ...


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Gradients that vanish along a long chart would make a CPU's arithmetic several times slower."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@public
class ArrayLearner(TorchLearner):
    _reward_loss: Tensor | None = None  # A `RewardModel`'s own, from the last forward pass.
    _scores: Scores | None = None  # That pass itself.
    progress = 0.0  # The share of the budget that had been used when the round began.
    team = Team()

    def build(self) -> None:
        # RLlib's seeding turns this on. What we use is deterministic on a CPU without it, and faster.
        torch.use_deterministic_algorithms(False)
        if self.config.num_learners:
            torch.set_num_threads(self.config.torch_threads)
        super().build()
        if len(self.get_optimizers_for_module(DEFAULT_MODULE_ID)) > 1:
            raise InputError(
                "the learner steps only one optimiser, and configure_optimizers_for_module made more"
            )
        self.env = make_packed(self.config.env, **self.config.env_config)
        self.model: Model = self.module[DEFAULT_MODULE_ID].unwrapped().model
        self._logged: dict[str, list[Tensor]] = defaultdict(list)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = self.get_parameters(self.module[module_id])
        optimizer = torch.optim.Adam(
            parameters,
            lr=config.lr,
            weight_decay=config.weight_decay,
            decoupled_weight_decay=True,
            fused=True,
        )
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)

    def update(self, *, training_data: Any, timesteps: dict[str, float], **_: Any) -> dict[str, float]:
        """Takes this learner's own minibatches whole, since RLlib's cutting by row would break them."""
        for group in self.get_optimizer().param_groups:
            # A restored optimiser has its checkpoint's settings, which a sweep may since have changed.
            group["lr"], group["weight_decay"] = timesteps["lr"], self.config.weight_decay
        self._logged.clear()
        self.progress = timesteps.get("progress", 0.0)
        rllib_timesteps = timesteps | {NUM_ENV_STEPS_SAMPLED_LIFETIME: timesteps["steps"]}
        self.before_gradient_based_update(timesteps=rllib_timesteps)
        self.learn(training_data.batch, int(timesteps["steps"]))
        self.after_gradient_based_update(timesteps=rllib_timesteps)
        self._weights_seq_no += 1
        found = iter(download([value for values in self._logged.values() for value in values]))
        means = {name: fmean(next(found).item() for _ in values) for name, values in self._logged.items()}
        if not math.isfinite(means.get("loss", 0)):
            raise DivergedError("the loss is not finite: training has diverged. Try a lower --lr")
        return means

    def before_gradient_based_update(self, *, timesteps: dict[str, float]) -> None:
        """Is called before each round's updates."""

    def after_gradient_based_update(self, *, timesteps: dict[str, float]) -> None:
        """Is called after each round's updates."""

    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        """Every learner gets as many minibatches, and must call `descend` as many times."""
        for fragments in minibatches:
            self.learn_from(Steps(fragments, self.env, self.model))

    def learn_from(self, minibatch: Batched) -> None:
        """Takes one gradient step on the loss of `compute_loss_for_module`, and any of the model's own."""
        self._scores = None
        batch = BatchColumns(minibatch, self._unpack)
        fwd_out = OutputColumns(batch, partial(self._latest_scores, minibatch))
        loss = self.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, batch=batch, fwd_out=fwd_out
        )
        loss, model_metrics = self.model.custom_loss(loss, batch)
        self.log(**model_metrics)
        self.descend(loss)

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: BatchColumns, fwd_out: OutputColumns
    ) -> Tensor:
        """RLlib's hook for the loss. `batch` and `fwd_out` have RLlib's columns, with a row for each step."""
        return self.loss(batch.steps)

    def loss(self, steps: Any) -> Tensor:
        """Returns the algorithm's loss on a packed minibatch, which by default is a `Steps`."""
        raise NotImplementedError

    def _latest_scores(self, minibatch: Batched, values: bool) -> Scores:
        """Returns the forward pass that the loss has made, or else a new one."""
        if self._scores is None or (values and self._scores.values is None):
            return self.score(minibatch, values)
        return self._scores

    def _unpack(self, observations: Packed[np.ndarray]) -> Padded:
        task = self.config.env_config["task"]
        return task.family.unpack(observations, self._boxes, getattr(self.model, "trims", True), task.grammar)

    @cached_property
    def _boxes(self) -> Boxes | None:
        return getattr(self.model, "boxes", None) or observation_boxes(self.config.env_config)

    def score(self, steps: Batched, values: bool = False) -> Scores:
        """The forward pass to learn from. Going through the module shares gradients among learners."""
        self.model.train()
        given = {PACKED: steps.batch, "values": values, "reward_inputs": getattr(steps, "reward_inputs", {})}
        outputs = self.module[DEFAULT_MODULE_ID].forward_train(given)
        if (appraisal := outputs.pop("appraisal", None)) and isinstance(steps, Steps):
            steps.learned_rewards, self._reward_loss = appraisal.rewards, appraisal.loss
            self.log(reward_loss=appraisal.loss, learned_reward=appraisal.rewards[steps.state + 1].mean())
        self._scores = Scores(**outputs)
        return self._scores

    def descend(self, loss: Tensor) -> None:
        """One gradient step."""
        if self._reward_loss is not None:
            loss, self._reward_loss = loss + self._reward_loss, None
        optimizer = self.get_optimizer()
        optimizer.zero_grad()
        with _without_denormals():
            loss.backward()
            self.team.average_gradients(
                [weight for group in optimizer.param_groups for weight in group["params"]]
            )
            if self.config.grad_clip:
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config.grad_clip, foreach=True)
            optimizer.step()
        self.log(loss=loss)

    def log(self, **values: Tensor | float) -> None:
        """Each name's mean goes to the results' `learning`, and to metrics.csv. A GPU is not waited for."""
        for name, value in values.items():
            self._logged[name].append(torch.as_tensor(value).detach().clone())

    def snapshot(self) -> dict[str, Any]:
        """What learning depends on, besides the weights and the optimiser."""
        return {"random": torch.get_rng_state().numpy()}

    def resume(self, snapshot: dict[str, Any]) -> None:
        torch.set_rng_state(torch.tensor(snapshot["random"]))

    def begin_again(self, weights: dict[str, Any]) -> None:
        load_weights(self.model, weights)
        self.get_optimizer().state.clear()

    def numpy_weights(self) -> dict[str, Any]:
        return numpy_weights(self.model)
