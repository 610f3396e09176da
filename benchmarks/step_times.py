"""Measures the CPU time that each agent of the leaderboard takes for a step at test.

python -m benchmarks.step_times

It trains nothing. A network is built as its row's options say, and chooses an action in each state that the
oracle passes through on the test sentences, so that all networks see the same states. A baseline plays its
own episodes. `benchmarks.leaderboard` reads the file that this writes.
"""

import gc
import time

import numpy as np
import torch

from benchmarks.leaderboard import STEP_TIMES, results_by_table
from rllib_parse import migrations
from rllib_parse.core.play import PlayerMaker, play
from rllib_parse.core.protocol import Player
from rllib_parse.envs.chart import baselines
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.evaluation.result_files import Result
from rllib_parse.nn.building import build_model
from rllib_parse.nn.policy import Policy
from rllib_parse.runs.resolving import RunSpec, train_options
from rllib_parse.utils.files import json_text

MAX_SENTENCES = 100
WARM_UP_SENTENCES = 10


def step_microseconds(env: PackedChartEnv, make_player: PlayerMaker, follows_oracle: bool) -> float:
    """Returns the CPU time in the player's calls, for each step of one pass over the sentences."""
    call_seconds = []

    def make_timed_player(batch_env: PackedChartEnv) -> Player:
        player, oracle = make_player(batch_env), baselines.oracle(batch_env)

        def choose(slots: np.ndarray) -> np.ndarray:
            started = time.process_time()
            choices = player(slots)
            call_seconds.append(time.process_time() - started)
            return oracle(slots) if follows_oracle else choices

        return choose

    # Loading compiled code must not be timed. Some models cache states, so this plays other sentences.
    warm_up_env = env.variant(split="train")
    play(warm_up_env, make_timed_player, warm_up_env.examples[:WARM_UP_SENTENCES], detailed=False)
    call_seconds.clear()
    episodes = play(env, make_timed_player, env.examples[:MAX_SENTENCES], detailed=False)
    return 1e6 * sum(call_seconds) / sum(episode["steps"] for episode in episodes)


def forest_microseconds(env: PackedChartEnv) -> float:
    """Returns the CPU time that builds the forests, for each step of the planner, which is given them."""
    examples = env.examples[:MAX_SENTENCES]
    sentences = [env.prepared(example) for example in examples]
    started = time.process_time()
    for sentence in sentences:
        Forest(sentence.grammar, sentence.symbols, env.options.max_forest)
    seconds = time.process_time() - started
    episodes = play(env, baselines.planner, examples, detailed=False)
    return 1e6 * seconds / sum(episode["steps"] for episode in episodes)


def untrained_policy(result: Result) -> Policy:
    """Builds a row's agent for its track's default task, or else for its first."""
    track_settings = TRACKS[result["track"]["name"]].settings
    stored = min(
        (task["options"] for task in result["tasks"].values()),
        key=lambda options: any(
            options[name] != track_settings[name] for name in {"height", "tier"} & {*track_settings}
        ),
    )
    spec = RunSpec.from_options(train_options(migrations.options(stored)))
    family = spec.options.family
    task = family.build_task(spec.options.part(family.task_options))
    episode_options = spec.options.part(family.episode_options)
    return Policy(build_model(task, spec.model_options), task, spec.model_options, episode_options)


def table_times(results: list[Result]) -> dict[str, float]:
    """Returns the microseconds for each agent and baseline of one table, by its label."""
    times, envs = {}, []
    for result in results:
        if all(task["options"] for task in result["tasks"].values()):  # Another library's agent has none.
            policy = untrained_policy(result)
            # A track that tests on another corpus has no test split of its own.
            env = policy.make_env(split="test" if policy.task.split_sizes()["test"] else "validation")
            times[result["label"]] = step_microseconds(env, policy.player, follows_oracle=True)
            envs.append(env)
            del policy
            gc.collect()  # Models of `merit` share a cache of states, for as long as one of them exists.
    env = envs[0]  # The last rows, which have few runs, may lack the default task.
    for label, make_player in baselines.baseline_players(env).items():
        times[label] = step_microseconds(env, make_player, follows_oracle=False)
    if "planner" in times:
        times["planner"] += forest_microseconds(env)
    return {label: round(microseconds, 1) for label, microseconds in times.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    times_by_table = {name: table_times(results) for name, results in results_by_table().items()}
    STEP_TIMES.write_text(json_text(times_by_table), encoding="utf-8")
