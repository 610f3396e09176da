"""Compares a chart episode with the oracle, step by step, for `parse` and `view`."""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import Action
from rllib_parse.envs.chart.packed import PackedChartEnv


class Review(NamedTuple):
    """The oracle's view of an episode. A step is *wasted* if it begins no shortest finish from its state.

    Every other step brings the end one step nearer. So a parsed episode takes `fewest_steps` plus its wasted
    steps, less any scans that it got free by giving up on a word.
    """

    fewest_steps: int
    oracle_choices: list[list[int]]  # By step: the choices that begin a shortest finish.
    corrections: dict[int, Action]  # By wasted step, from 0: the action that the oracle takes in its place.


def review_episode(env: PackedChartEnv, slot: int) -> Review | None:
    """Replays a slot's episode beside the oracle of the shortest parse. Returns None if there is no parse.

    Raises:
        InputError: If the sentence's forest is larger than `max_forest`.
    """
    replay_env = env.variant(target="forest")
    if env.options.target == "forest":
        replay_env.restart_from(env, slot)  # This reuses the forest.
    else:
        replay_env.reset_to_sentence(0, env.playing(slot).words)
    sentence = replay_env.playing(0)
    if sentence.optimal_steps is None:
        return None

    review = Review(sentence.optimal_steps, [], {})
    for step, choice in enumerate(env.trajectory(slot).choices.tolist()):
        _, best_choices = replay_env.shortest_finish(0)
        review.oracle_choices.append(best_choices.tolist())
        if len(best_choices) and choice not in best_choices:
            _, edges, candidates, _ = stepping.view(replay_env.pool, 0)
            row = candidates[best_choices[0]].tolist()
            review.corrections[step] = Action.from_row(row, edges, sentence.grammar, sentence.words)
        replay_env.step(np.zeros(1, np.int64), np.array([choice]))
    return review
