"""Plays a trained agent on a task other than its own.

A trained agent's results on a split, beside the baselines'.
"""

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
from rllib_parse.evaluation.records import Evaluation, evaluation_of, joined
from rllib_parse.nn.building import build_model, model_class
from rllib_parse.nn.interface import RewardModel
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.transfer import download, upload
from rllib_parse.nn.warm_start import carried_weights
from rllib_parse.utils.errors import InputError, warn


class Scope(Options):
    per_sentence: bool = False
    sample: int | None = option(None, "How many sentences, drawn with a fixed seed.", ge=1)
    step_limit: int | None = option(None, "Where an episode is cut.", ge=1)


WHOLE = Scope()


def evaluate_policy(policy: Policy, split: str = "test", scope: Scope = WHOLE) -> Evaluation:
    """Greedy play of each sentence, once. The baselines always play to the end."""
    if scope.step_limit and not policy.task.family.bounds_cut_episodes:
        raise InputError(f"--step-limit does not apply to the {policy.task.family.name} environment")
    policy = replace(policy, task=policy.task.sampled(split, scope.sample))
    env = policy.make_env(split=split)
    episodes = play_policy(policy, env.variant(step_limit=scope.step_limit) if scope.step_limit else env)
    return evaluation_of(policy.task, env, split, policy.description, episodes, scope.per_sentence)


def play_policy(
    policy: Policy, env: PackedEnv, examples: Sequence[int] | None = None
) -> list[dict[str, float]]:
    """The metrics of one greedy episode for each example, with any learned reward included."""

    def amend(episodes: list[dict[str, float]]) -> None:
        if isinstance(policy.model, RewardModel):
            _add_appraisal(policy.model, env, episodes)

    return play(env, policy.player, examples, description="Playing the agent", amend=amend)


@torch.no_grad()
def _add_appraisal(model: RewardModel, env: PackedEnv, episodes: list[dict[str, float]]) -> None:
    trajectories = [env.trajectory(slot) for slot in range(len(episodes))]
    observations, inputs = env.replay(trajectories), env.reward_inputs([one.example for one in trajectories])
    appraisal = model.appraise(model.tensors(observations), upload(inputs, model.device))
    rewards, *tallies = download([appraisal.rewards, *appraisal.tallies.values()])
    for number, (first, stop) in enumerate(pairwise(observations.states.offsets)):
        episode, earned = episodes[number], float(rewards[first + 1 : stop].sum())
        episode |= {"return": episode["return"] + earned, "regret": episode["regret"] - earned}
        episode |= {name: float(own[number]) for name, own in zip(appraisal.tallies, tallies, strict=True)}


def evaluate_elsewhere(policy: Policy, task: BaseTask, split: str, scope: Scope = WHOLE) -> Evaluation:
    """Under the task's own grammar if no weights belong to words or rules, and otherwise under the run's.

    `grammar` in the results says which, and `trained_on` counts the sentences that the agent had seen.
    """
    is_portable, task = policy.model.is_portable, task.sampled(split, None)
    model_class(task, policy.model_options.encoder)
    moved = (
        under_grammar_of(task, policy)
        if is_portable
        else replace(policy, task=replace(task, grammar=policy.task.grammar))
    )
    played = [task.examples[index].words for index in task.indices(split)]
    if seen := policy.task.count_trained_on(played):
        warn(f"{seen} of the {len(played)} {split} sentences of {task.name} were trained on")
    if not policy.task.examples:
        warn("an export keeps no sentences, so any that it was trained on cannot be pointed out")
    results = evaluate_policy(moved, split, scope)
    results.update(grammar="the corpus's" if is_portable else "the run's", trained_on=seen)
    return results


def evaluate_on_tests(policy: Policy, track: Track, scope: Scope = WHOLE) -> Evaluation:
    """The whole of each task that a track tests on."""
    family = policy.task.family
    fixed = track.settings_in(family.task_options)
    tasks = (load_task(env=family, **{**fixed, **test}) for test in track.tests)
    results = joined([evaluate_elsewhere(policy, task, "all", scope) for task in tasks], family)
    results.update(split="test", trained_on=sum(part["trained_on"] for part in results["by_task"].values()))
    return results


def evaluate_on_track(
    policy: Policy,
    track: Track,
    stored: Mapping[str, object],
    split: str,
    scope: Scope,
    changes: Mapping[str, object],
) -> Evaluation:
    """Any run is played on the track's sentences, under its rules. It is listed if it was trained so too."""
    family = policy.task.family
    departures = track.departures(family, stored) if stored else ["its training is not on record"]
    departures += ["it was played on other sentences"] * bool(changes or split != "test" or scope.sample)
    departures += ["its episodes had a step limit"] * bool(scope.step_limit)
    is_own = stored.get("track") == track.name and not changes
    if not is_own:
        rules = family.episode_options.checked(track.settings_in(family.episode_options))
        policy = replace(policy, episode_options=rules)
    if track.tests and split == "test" and not changes:
        results = evaluate_on_tests(policy, track, scope)
    elif is_own:
        results = evaluate_policy(policy, split, scope)
    else:
        own = family.task_options.checked(policy.task.chosen_by)
        kept = {name: one for name, one in own if one in track.choices.get(name, ())}
        task = load_task(env=family, **{**track.settings_in(family.task_options), **kept, **changes})
        results = evaluate_elsewhere(policy, task, split, scope)
    results["track"] = track.verdict(departures)
    return results


def for_own_sentences(policy: Policy, grammar: object, level: int | None, encoding: str | None) -> Policy:
    """The policy under the grammar that a user names, or that of a level, or else its own."""
    family = policy.task.family
    if not isinstance(family, TakesGrammar):
        if grammar is not None or level is not None:
            raise InputError(f"--grammar and --level do not apply to the {family.name} environment")
        return policy
    if (task := family.task_under(policy.task, grammar, level, encoding)) is policy.task:
        return policy
    if not policy.model.is_portable:
        raise InputError("this run has weights for its own grammar's words or rules, so it plays no other")
    return under_grammar_of(task, policy)


def under_grammar_of(task: BaseTask, policy: Policy) -> Policy:
    """A category that the run never met has the weights of its bare label, or untrained ones."""
    weights = carried_weights(policy, task.grammar, policy.model_options, seed=0)
    with torch.random.fork_rng(devices=[]):
        model = build_model(task, policy.model_options)
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)
    return replace(policy, model=model.eval(), task=task)
