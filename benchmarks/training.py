"""Training speed at equal steps, with the time to a fixed regret beside it."""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

import rllib_parse
from benchmarks.common import Row
from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import PlayerMaker, play
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.nn.interface import Scores
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.experience import Batched
from rllib_parse.runs.resolving import train_options

STEPS, CHECK_EVERY, STEP_LIMIT = 20_480, 2048, 128
PAPER_STEPS = 2048  # The paper's way would need a quarter of an hour for the full number.
GOAL = 40  # Validation regret: about a quarter of the random policy's.
ALGORITHMS = ("dqn", "a2c", "ppo")
# A training loop. It yields its steps so far and its agent: once when set up, and then after each update.
Training = Iterator[tuple[int, PlayerMaker]]


class Measured(NamedTuple):
    rate: float
    seconds_to_goal: float | None

    def __str__(self) -> str:
        return "not reached" if self.seconds_to_goal is None else f"{self.seconds_to_goal:.1f} s"


def measure(training: Training, corpus: str, budget: int = STEPS) -> Measured:
    """Runs a training loop for `budget` steps. Neither setting up nor validating is timed."""
    torch.set_num_threads(1)
    env = rllib_parse.make_packed("rllib_parse/Height5-v0", corpus=corpus, split="validation")
    steps, _ = next(training)
    spent = 0.0
    seconds_to_goal = None
    checked_at = 0
    while steps < budget:
        started = time.perf_counter()
        steps, player = next(training)
        spent += time.perf_counter() - started
        if seconds_to_goal is None and steps - checked_at >= CHECK_EVERY:
            checked_at = steps
            if _regret_is_low(env, player):
                seconds_to_goal = spent
    return Measured(steps / spent, seconds_to_goal)


def _regret_is_low(env: PackedEnv, player: PlayerMaker) -> bool:
    """Returns whether the mean regret is at most `GOAL`.

    No episode has negative regret, so a poor agent's failure shows before all are played.
    """
    total = 0.0
    for first in range(0, len(env.examples), 8):
        episodes = play(env, player, env.examples[first : first + 8], detailed=False)
        total += summarise(episodes)["regret"] * len(episodes)
        if total > GOAL * len(env.examples):
            return False
    return True


def our_config(corpus: str, algo: str, **options: object) -> ArrayConfig:
    """Returns the configuration of one of our algorithms, with the GRU encoder at height 5."""
    from rllib_parse.runs.build import algorithm_config

    settings = train_options(
        algo=algo, encoder="gru", steps=STEPS, validations=0, train_step_limit=STEP_LIMIT, **options
    )
    return algorithm_config(settings, rllib_parse.load_task(corpus, height=5))


def in_rllib(config: AlgorithmConfig) -> Training:
    """Trains the configuration's algorithm, an iteration at a time."""
    with rllib_parse.local_ray():
        algorithm = config.build_algo()
        try:
            while True:
                yield algorithm.counters.steps, lambda env: algorithm.policy().player(env)
                algorithm.train()
        finally:
            algorithm.stop()


def in_plain_torch(config: ArrayConfig) -> Training:
    """Trains the same collector, model and loss in a bare loop, with none of RLlib's machinery."""
    from rllib_parse.envs.chart.options import EpisodeOptions
    from rllib_parse.nn.building import model_from_config, model_options_from_config
    from rllib_parse.nn.policy import Policy
    from rllib_parse.rllib.algorithms.dqn import Replay
    from rllib_parse.rllib.collector import Collector
    from rllib_parse.rllib.experience import split_evenly

    torch.manual_seed(0)
    model = model_from_config(config.model_settings)
    rng = np.random.default_rng(0)
    env = rllib_parse.make_packed(config.env, **config.env_config)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    class BareLearner(config.learner_class):
        """The algorithm's learner, without RLlib's module and set-up."""

        def __init__(self) -> None:
            self.config = config
            self.env = env
            self.model = model
            self.target = copy.deepcopy(model)
            self._logged = defaultdict(list)
            self._steps_before = None

        def score(self, steps: Batched, values: bool = False) -> Scores:
            return model(steps.batch, values=values)

        def get_optimizer(self) -> torch.optim.Optimizer:
            return optimizer

    learner = BareLearner()
    policy = Policy(model, env.task, model_options_from_config(config.model_settings), EpisodeOptions())
    collector = Collector(env, model, config.num_envs_per_env_runner, np.random.default_rng([0, 0, 0]))
    replay = Replay(getattr(config, "replay_capacity", 0))
    steps = 0
    while True:
        yield steps, policy.player
        optimizer.param_groups[0]["lr"] = config.lr * (1 - (1 - config.final_lr_fraction) * steps / STEPS)
        fragments, _, new_steps = collector.collect(
            config.rollout_fragment_length, config.explorer(steps / STEPS), config.learns_from_replay
        )
        steps += new_steps
        if config.learns_from_replay:
            replay.add(fragments)
            is_ready = replay.steps and steps >= config.num_steps_sampled_before_learning_starts
            updates = round(new_steps * config.training_intensity / config.minibatch_size) if is_ready else 0
            minibatches = [replay.sample(config.minibatch_size, rng) for _ in range(updates)]
        else:
            shuffled = [fragments[index] for index in rng.permutation(len(fragments))]
            minibatches = split_evenly(shuffled, round(new_steps / (config.minibatch_size or new_steps)))
        learner.learn(minibatches, steps)


def stock_config(ours: ArrayConfig, algo: str) -> AlgorithmConfig:
    """Returns a configuration of RLlib's own algorithm, with the same module and batch sizes as `ours`.

    RLlib has no A2C, but PPO with one pass over the whole batch costs the same.
    """
    from ray.rllib.algorithms import dqn, ppo

    from rllib_parse.rllib.stock import on_stock_runner

    round_steps = ours.num_envs_per_env_runner * ours.rollout_fragment_length
    if algo == "dqn":
        config = dqn.DQNConfig().training(
            train_batch_size_per_learner=ours.minibatch_size,
            training_intensity=ours.training_intensity,
            replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": ours.replay_capacity},
            epsilon=[[0, 1.0], [int(STEPS * ours.exploration_fraction), ours.final_epsilon]],
            target_network_update_freq=ours.target_network_update_freq,
        )
    else:
        config = ppo.PPOConfig().training(
            train_batch_size_per_learner=round_steps,
            minibatch_size=ours.minibatch_size or round_steps,
            use_kl_loss=False,
            num_epochs=ours.num_epochs,
            lambda_=ours.lambda_,
            vf_loss_coeff=ours.vf_loss_coeff,
            entropy_coeff=ours.entropy_coeff,
        )
    config.training(lr=ours.lr, gamma=ours.gamma, grad_clip=ours.grad_clip)
    config.debugging(seed=0, log_level="ERROR")
    config.environment(ours.env, env_config=ours.env_config)
    config.rl_module(rl_module_spec=rllib_parse.module_spec(ours.env_config["task"]))
    config.env_runners(
        num_env_runners=0,
        num_envs_per_env_runner=ours.num_envs_per_env_runner,
        rollout_fragment_length=ours.rollout_fragment_length,
    )
    config.algo_class = on_stock_runner(config.algo_class)
    return config


@cache
def _measure_ours(corpus: str, algo: str, **options: object) -> Measured:
    _warm_up(corpus)
    return measure(in_rllib(our_config(corpus, algo, **options)), corpus)


@cache
def _warm_up(corpus: str) -> None:
    """Loads the compiled code, which would otherwise count against whoever runs first."""
    training = in_plain_torch(our_config(corpus, "a2c"))
    next(training)  # Sets up.
    next(training)  # Samples and learns.


def _row(what: str, ours: Measured, name: str, theirs: Measured, reach: str) -> Row:
    return Row(
        what, ours.rate, name, theirs.rate, "steps/s", reach, f"to regret {GOAL}: {ours} against {theirs}"
    )


def against_the_paper(corpus: str) -> Iterator[Row]:
    from benchmarks.paper_way import DenseDQN

    def papers_way() -> Training:
        torch.manual_seed(0)
        agent = DenseDQN(rllib_parse.load_task(corpus, height=5))
        yield 0, agent.player
        for steps in agent.learn(PAPER_STEPS, STEP_LIMIT, our_config(corpus, "dqn").epsilon_at):
            yield steps, agent.player

    ours = _measure_ours(corpus, "dqn", replay_ratio=1)
    theirs = measure(papers_way(), corpus, PAPER_STEPS)
    yield _row("DQN, one gradient sample a step", ours, "the paper's way", theirs, "15x")


def against_plain_torch(corpus: str) -> Iterator[Row]:
    for algo in ALGORITHMS:
        ours = _measure_ours(corpus, algo)
        theirs = measure(in_plain_torch(our_config(corpus, algo)), corpus)
        yield _row(algo.upper(), ours, "plain torch", theirs, "0.7x")


def against_stock_rllib(corpus: str) -> Iterator[Row]:
    for algo in ALGORITHMS:
        ours = _measure_ours(corpus, algo)
        theirs = measure(in_rllib(stock_config(our_config(corpus, algo), algo)), corpus)
        yield _row(algo.upper(), ours, "stock RLlib", theirs, "3x")
