"""A trained agent's results on a split, beside the baselines'."""

from typing import Any

from rllib_parse.evaluation.play import play, summarise
from rllib_parse.models.policy import Policy


def evaluate_policy(policy: Policy, split: str = "test", per_sentence: bool = False) -> dict[str, Any]:
    """Greedy play of each sentence, once, to its end."""
    env = policy.make_env(split=split)
    episodes = play(env, policy.player)
    examples = [policy.task.examples[index] for index in env.examples]
    by_source: dict[str, list[dict[str, float]]] = {}
    for example, episode in zip(examples, episodes, strict=True):
        by_source.setdefault(example.source, []).append(episode)
    results = {
        "name": policy.task.name,
        "split": split,
        "agent": policy.description,
        **summarise(episodes),
        "by_source": {source: summarise(own) for source, own in by_source.items()},
        "baselines": policy.task.family.baselines(env),
    }
    if per_sentence:
        pairs = zip(examples, episodes, strict=True)
        results["sentences"] = [{"words": example.words, **episode} for example, episode in pairs]
    return results
