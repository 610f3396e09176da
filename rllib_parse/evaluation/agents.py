"""Evaluates a trained policy: on a split of its task, on another task, or on a benchmark track."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import torch

from rllib_parse.core.abilities import TakesGrammar
from rllib_parse.core.options import Options, option
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.task import BaseTask, load_task
from rllib_parse.core.tracks import Track
from rllib_parse.evaluation.records import Evaluation, build_evaluation, join_evaluations
from rllib_parse.nn.building import build_model, model_class
from rllib_parse.nn.interface import RewardModel
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.transfer import download, upload
from rllib_parse.nn.warm_start import warm_start_weights
from rllib_parse.utils.errors import InputError, warn


class Scope(Options):
    """How much an evaluation plays, and whether its results list each sentence."""

    per_sentence: bool = False
    sample: int | None = option(None, "How many sentences, drawn with a fixed seed.", ge=1)
    step_limit: int | None = option(None, "Where an episode is cut.", ge=1)


DEFAULT_SCOPE = Scope()


def evaluate_policy(policy: Policy, split: str = "test", scope: Scope = DEFAULT_SCOPE) -> Evaluation:
    """Plays each sentence of a split once, greedily, and returns the results beside the baselines'.

    A step limit applies only to the agent. The baselines always play to the end.
    """
    if scope.step_limit and not policy.task.family.bounds_cut_episodes:
        raise InputError(f"--step-limit does not apply to the {policy.task.family.name} environment")
    policy = replace(policy, task=policy.task.sampled(split, scope.sample))
    env = policy.make_env(split=split)
    agent_env = env.variant(step_limit=scope.step_limit) if scope.step_limit else env
    episodes = play_policy(policy, agent_env)
    results = build_evaluation(policy.task, env, split, policy.description, episodes, scope.per_sentence)
    results["division"] = policy.division
    return results


def play_policy(
    policy: Policy, env: PackedEnv, examples: Sequence[int] | None = None
) -> list[dict[str, float]]:
    """Returns the metrics of one greedy episode for each example, with any learned reward included."""

    def amend(episodes: list[dict[str, float]]) -> None:
        if isinstance(policy.model, RewardModel):
            _add_learned_rewards(policy.model, env, episodes)

    return play(env, policy.player, examples, description="Playing the agent", amend=amend)


@torch.no_grad()
def _add_learned_rewards(model: RewardModel, env: PackedEnv, episodes: list[dict[str, float]]) -> None:
    """Adds the model's rewards and tallies to the metrics of the finished episodes in `env`'s slots."""
    trajectories = [env.trajectory(slot) for slot in range(len(episodes))]
    observations = env.replay(trajectories)
    reward_inputs = env.reward_inputs([trajectory.example for trajectory in trajectories])
    appraisal = model.appraise(model.tensors(observations), upload(reward_inputs, model.device))
    rewards, *tallies = download([appraisal.rewards, *appraisal.tallies.values()])
    for slot, (start, stop) in enumerate(pairwise(observations.states.offsets)):
        episode = episodes[slot]
        learned_return = float(rewards[start + 1 : stop].sum())  # No step leads to the first state.
        episode["return"] += learned_return
        episode["regret"] -= learned_return
        for name, tally in zip(appraisal.tallies, tallies, strict=True):
            episode[name] = float(tally[slot])


def evaluate_on_task(policy: Policy, task: BaseTask, split: str, scope: Scope = DEFAULT_SCOPE) -> Evaluation:
    """Evaluates a policy on a task other than the one that it was trained on.

    A portable model, which has no weights for particular words or rules, plays under the task's grammar. Any
    other plays under that of its run. In the results, `grammar` says which, and `trained_on` counts the
    sentences that the agent saw in training.
    """
    task = task.sampled(split, None)
    model_class(task, policy.model_options.encoder)  # Raises an error if the encoder cannot read this task.
    is_portable = policy.model.is_portable
    if is_portable:
        transferred = transfer_to_task(task, policy)
    else:
        transferred = replace(policy, task=replace(task, grammar=policy.task.grammar))
    sentences = [task.examples[index].words for index in task.indices(split)]
    trained_on = policy.task.count_trained_on(sentences)
    if trained_on:
        warn(f"{trained_on} of the {len(sentences)} {split} sentences of {task.name} were trained on")
    if not policy.task.examples:
        warn("an export keeps no sentences, so any that it was trained on cannot be pointed out")
    results = evaluate_policy(transferred, split, scope)
    results.update(grammar="the corpus's" if is_portable else "the run's", trained_on=trained_on)
    return results


def evaluate_on_tests(policy: Policy, track: Track, scope: Scope = DEFAULT_SCOPE) -> Evaluation:
    """Evaluates a policy on all the sentences of each of a track's test tasks, and joins the results."""
    family = policy.task.family
    track_settings = track.settings_in(family.task_options)
    tasks = (load_task(env=family, **{**track_settings, **test}) for test in track.tests)
    results = join_evaluations([evaluate_on_task(policy, task, "all", scope) for task in tasks], family)
    results.update(split="test", trained_on=sum(part["trained_on"] for part in results["by_task"].values()))
    return results


def evaluate_on_track(
    policy: Policy,
    track: Track,
    run_options: Mapping[str, object],
    split: str,
    scope: Scope,
    overrides: Mapping[str, object],
) -> Evaluation:
    """Evaluates any policy on a track's sentences, under the track's rules.

    `run_options` are those that it was trained with, or empty if they are unknown. `overrides` change the
    track's task options. The verdict under `track` lists the result only if both the training and this
    evaluation kept to the track.
    """
    family = policy.task.family
    departures = track.departures(family, run_options) if run_options else ["its training is not on record"]
    if overrides or split != "test" or scope.sample:
        departures.append("it was played on other sentences")
    if scope.step_limit:
        departures.append("its episodes had a step limit")

    has_track_task = run_options.get("track") == track.name and not overrides
    if not has_track_task:
        rules = family.episode_options.checked(track.settings_in(family.episode_options))
        policy = replace(policy, episode_options=rules)
    if track.tests and split == "test" and not overrides:
        results = evaluate_on_tests(policy, track, scope)
    elif has_track_task:
        results = evaluate_policy(policy, split, scope)
    else:
        # Where the track leaves a choice, such as the height, keep the one that the run made.
        task_options = family.task_options.checked(policy.task.load_keywords)
        choices = {name: value for name, value in task_options if value in track.choices.get(name, ())}
        task = load_task(env=family, **{**track.settings_in(family.task_options), **choices, **overrides})
        results = evaluate_on_task(policy, task, split, scope)
    results["track"] = track.verdict(departures)
    return results


def policy_for_user_sentences(
    policy: Policy, grammar: object, level: int | None, encoding: str | None
) -> Policy:
    """Returns the policy under the grammar or the level that a user names. With neither, it is unchanged."""
    family = policy.task.family
    if not isinstance(family, TakesGrammar):
        if grammar is not None or level is not None:
            raise InputError(f"--grammar and --level do not apply to the {family.name} environment")
        return policy
    task = family.task_under(policy.task, grammar, level, encoding)
    if task is policy.task:
        return policy
    if not policy.model.is_portable:
        raise InputError("this run has weights for its own grammar's words or rules, so it plays no other")
    return transfer_to_task(task, policy)


def transfer_to_task(task: BaseTask, policy: Policy) -> Policy:
    """Returns the policy for another task, with its weights copied into a model for that task's grammar.

    A category that the run never met gets the weights of its bare label, or else untrained ones.
    """
    weights = warm_start_weights(policy, task.grammar, policy.model_options, seed=0)
    with torch.random.fork_rng(devices=[]):
        model = build_model(task, policy.model_options)
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)
    return replace(policy, model=model.eval(), task=task)
