"""The baselines of a task of labelled texts, and the figures that describe it."""

from collections import Counter
from functools import partial

import numpy as np

from rllib_parse.core.family import Results
from rllib_parse.core.play import play
from rllib_parse.core.references import random_player
from rllib_parse.core.summary import summarise
from rllib_parse.envs.latent.packed import PackedLatentEnv


def baselines(env: PackedLatentEnv) -> dict[str, Results]:
    """`majority` gives the train split's commonest label, and `random` builds trees with no classifier."""
    examples, metrics = env.task.examples, env.task.family.metrics
    counts = Counter(one.label for one in examples if one.split == "train") or Counter(
        one.label for one in examples
    )
    [(commonest, _)] = counts.most_common(1)
    guesses = [
        {"right_labels": int(examples[index].label == commonest), "labelled": 1} for index in env.examples
    ]
    played = play(
        env, partial(random_player, stream=np.random.default_rng(0)), description="Playing at random"
    )
    for episode in played:
        del episode["return"]
    return {"majority": summarise(guesses, metrics), "random": summarise(played, metrics)}


def text_stats(env: PackedLatentEnv) -> Results:
    examples = [env.task.examples[index] for index in env.examples]
    return {
        "name": env.task.name,
        "examples": len(examples),
        "splits": env.task.split_sizes(),
        "tokens": sum(one.length for one in examples),
        "longest_sentence": max(one.length for one in examples),
        "labels": len({one.label for one in examples}),
        "with_trees": sum(bool(one.tree) for one in examples),
        "baselines": baselines(env),
        "selection": env.task.selection,
    }
