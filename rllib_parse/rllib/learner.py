"""The RLlib `Learner` of our algorithms. An algorithm's subclass usually adds only its loss."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, WEIGHTS_SEQ_NO
from ray.rllib.utils.typing import StateDict
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.core.registry import make_packed
from rllib_parse.core.unpacking import Boxes, Padded
from rllib_parse.nn.interface import Model, Scores
from rllib_parse.nn.transfer import download
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.rllib.experience import Batched, Fragment, Steps
from rllib_parse.rllib.loss_columns import BatchColumns, OutputColumns
from rllib_parse.rllib.module import PACKED, Weights, observation_boxes
from rllib_parse.rllib.worker_group import WorkerGroup
from rllib_parse.utils.errors import DivergedError, InputError
from rllib_parse.utils.public import public

Minibatches = Sequence[Sequence[Fragment]]


@public
class ArrayLearner(TorchLearner):
    """The base class of our learners. It takes Adam steps on packed minibatches.

    For each round, `update` calls `learn`, which calls `descend` on the loss of each minibatch that
    `prepare_minibatches` yields. A subclass defines `loss`, or RLlib's `compute_loss_for_module`.

    Attributes:
        model: The model that is being trained.
        env: An environment in which fragments are replayed, to rebuild their observations.
        progress: The fraction of the budget that had been used when the round began.
        worker_group: The workers that this learner averages gradients with. By default, only itself.
    """

    progress = 0.0
    worker_group = WorkerGroup()
    _scores: Scores | None = None  # The latest forward pass on the current minibatch.
    _extra_losses: tuple[Tensor, ...] = ()  # Those of a `RewardModel` and an `ActionProposer` in that pass.

    def build(self) -> None:
        """Builds the module, the optimiser and the environment.

        Raises:
            InputError: If `configure_optimizers_for_module` registers more than one optimiser.
        """
        # RLlib's seeding turns this on. The operations that we use are deterministic on a CPU without it,
        # and faster.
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

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig = None) -> None:
        """Registers Adam with decoupled weight decay. An override must register exactly one optimiser.

        Args:
            module_id: Always RLlib's default id.
            config: The algorithm's configuration.
        """
        parameters = self.get_parameters(self.module[module_id])
        optimizer = torch.optim.Adam(
            parameters,
            lr=config.lr,
            weight_decay=config.weight_decay,
            decoupled_weight_decay=True,
            fused=True,
        )
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)

    def update(
        self, *, training_data: TrainingData, timesteps: dict[str, float], **_: object
    ) -> dict[str, float]:
        """Learns from one round. It replaces RLlib's method, which would cut fragments apart by row.

        Args:
            training_data: Holds this learner's minibatches as its `batch`.
            timesteps: The `steps` sampled so far, the round's `lr`, and the `progress` through the budget.

        Returns:
            The mean over the round of each value that was passed to `log`.

        Raises:
            DivergedError: If the loss is not finite.
        """
        for group in self.get_optimizer().param_groups:
            group["lr"] = timesteps["lr"]
            # A restored optimiser has its checkpoint's value, which a sweep may since have changed.
            group["weight_decay"] = self.config.weight_decay
        self._logged.clear()
        self.progress = timesteps.get("progress", 0.0)
        rllib_timesteps = timesteps | {NUM_ENV_STEPS_SAMPLED_LIFETIME: timesteps["steps"]}
        self.before_gradient_based_update(timesteps=rllib_timesteps)
        self.learn(training_data.batch, int(timesteps["steps"]))
        self.after_gradient_based_update(timesteps=rllib_timesteps)
        means = self._logged_means()
        if not math.isfinite(means.get("loss", 0)):
            raise DivergedError("the loss is not finite: training has diverged. Try a lower --lr")
        return means

    def before_gradient_based_update(self, *, timesteps: dict[str, float]) -> None:
        """RLlib's hook, which is called before each round's gradient steps. By default it does nothing.

        Args:
            timesteps: The `steps` sampled so far, the round's `lr`, and the `progress` through the budget.
        """

    def after_gradient_based_update(self, *, timesteps: dict[str, float]) -> None:
        """RLlib's hook, which is called after each round's gradient steps. By default it does nothing.

        Args:
            timesteps: The `steps` sampled so far, the round's `lr`, and the `progress` through the budget.
        """

    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        """Takes a round's gradient steps.

        Every learner and worker gets the same number of minibatches. An override must call `descend` equally
        often in all of them, since each call exchanges gradients.

        Args:
            minibatches: A list of fragments for each minibatch.
            steps_sampled: The steps that all runners have taken so far.
        """
        for minibatch in self.prepare_minibatches(minibatches, steps_sampled):
            self.descend(self._minibatch_loss(minibatch))

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Yields the argument of `loss` for each gradient step. By default, each minibatch once, as `Steps`.

        Args:
            minibatches: A list of fragments for each minibatch.
            steps_sampled: The steps that all runners have taken so far.
        """
        for fragments in minibatches:
            yield Steps(fragments, self.env, self.model)

    def _minibatch_loss(self, minibatch: Batched) -> Tensor:
        """Returns the loss of `compute_loss_for_module`, as changed by the model's `custom_loss`."""
        self._scores = None
        batch = BatchColumns(minibatch, self._pad)
        fwd_out = OutputColumns(batch, partial(self._latest_scores, minibatch))
        loss = self.compute_loss_for_module(
            module_id=DEFAULT_MODULE_ID, config=self.config, batch=batch, fwd_out=fwd_out
        )
        loss, model_metrics = self.model.custom_loss(loss, batch)
        self.log(**model_metrics)
        return loss

    def compute_loss_for_module(
        self, *, module_id: str, config: AlgorithmConfig, batch: BatchColumns, fwd_out: OutputColumns
    ) -> Tensor:
        """RLlib's hook for the loss. By default it returns `self.loss(batch.steps)`.

        Args:
            module_id: Always RLlib's default id.
            config: The algorithm's configuration.
            batch: The minibatch under RLlib's column names, with a row for each step.
            fwd_out: The model's outputs under RLlib's column names, with a row for each step.

        Returns:
            The loss, as a scalar.
        """
        return self.loss(batch.steps)

    def loss(self, steps: Any) -> Tensor:
        """Computes the algorithm's loss on a packed minibatch.

        Args:
            steps: What `prepare_minibatches` yielded, which by default is a `Steps`.

        Returns:
            The loss, as a scalar.
        """
        raise NotImplementedError

    def score(self, steps: Batched, values: bool = False) -> Scores:
        """Runs the model in training mode. Use this in a loss, so that remote learners share gradients.

        Args:
            steps: The minibatch. If the model is a `RewardModel`, this sets its `learned_rewards`.
            values: Whether to compute the states' values too.

        Returns:
            The scores [candidates], and the values [states] or None.
        """
        self.model.train()
        inputs = {PACKED: steps.batch, "values": values, "reward_inputs": getattr(steps, "reward_inputs", {})}
        outputs = self.module[DEFAULT_MODULE_ID].forward_train(inputs)
        self._extra_losses = ()
        appraisal = outputs.pop("appraisal", None)
        if appraisal and isinstance(steps, Steps):
            steps.learned_rewards = appraisal.rewards
            self._extra_losses += (appraisal.loss,)
            self.log(reward_loss=appraisal.loss, learned_reward=appraisal.rewards[steps.state + 1].mean())
        if (proposer_loss := outputs.pop("proposer_loss", None)) is not None:
            self._extra_losses += (proposer_loss,)
            self.log(proposer_loss=proposer_loss)
        self._scores = Scores(**outputs)
        return self._scores

    def descend(self, loss: Tensor) -> None:
        """Takes one gradient step: backpropagates, averages over workers, clips, and steps the optimiser.

        Args:
            loss: A scalar. The losses of a reward network and a proposer in the latest `score` are added.
        """
        loss = sum(self._extra_losses, loss)
        self._extra_losses = ()
        optimizer = self.get_optimizer()
        optimizer.zero_grad()
        with _flushing_denormals():
            loss.backward()
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            self.worker_group.average_gradients(parameters)
            if self.config.grad_clip:
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.config.grad_clip, foreach=True)
            optimizer.step()
        self.log(loss=loss)

    def log(self, **values: Tensor | float) -> None:
        """Records figures without waiting for the GPU.

        Args:
            **values: Scalars. The mean of each goes to `learning` in the result, and to metrics.csv.
        """
        for name, value in values.items():
            self._logged[name].append(torch.as_tensor(value).detach().clone())

    def _logged_means(self) -> dict[str, float]:
        """Returns the mean of each logged name, with one copy from the device for all of them."""
        arrays = iter(download([value for values in self._logged.values() for value in values]))
        return {name: fmean(next(arrays).item() for _ in values) for name, values in self._logged.items()}

    def _latest_scores(self, minibatch: Batched, values: bool) -> Scores:
        """Returns the forward pass that the loss has already made, if it will do, or else a new one."""
        if self._scores is None or (values and self._scores.values is None):
            return self.score(minibatch, values)
        return self._scores

    def _pad(self, observations: Packed[np.ndarray]) -> Padded:
        """Converts packed observations to Gymnasium's padded form."""
        task = self.config.env_config["task"]
        return task.family.unpack(observations, self._boxes, getattr(self.model, "trims", True), task.grammar)

    @cached_property
    def _boxes(self) -> Boxes | None:
        return getattr(self.model, "boxes", None) or observation_boxes(self.config.env_config)

    def set_state(self, state: StateDict) -> None:
        """Restores `state`. Unlike RLlib's method, it also loads weights that are older than its own."""
        super().set_state(state | {WEIGHTS_SEQ_NO: 0})

    def snapshot(self) -> StateDict:
        """Returns, as plain data, what an exact resume needs besides the weights and the optimiser."""
        return {"random": torch.get_rng_state().numpy()}

    def resume(self, snapshot: StateDict) -> None:
        """Restores what `snapshot` returned."""
        torch.set_rng_state(torch.tensor(snapshot["random"]))

    def begin_again(self, weights: Weights) -> None:
        """Loads weights into the model, by name, and resets the optimiser."""
        load_weights(self.model, weights)
        self.get_optimizer().state.clear()

    def numpy_weights(self) -> Weights:
        """Returns the model's weights, by name."""
        return numpy_weights(self.model)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Treats denormal floats as zero. Gradients that vanish along a long chart would slow a CPU severely."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
