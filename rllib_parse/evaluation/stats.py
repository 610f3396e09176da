"""The `stats` function: a task's size, and the results of its baselines."""

from typing import cast

from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Summary, summarise
from rllib_parse.core.registry import family_named
from rllib_parse.core.task import BaseTask
from rllib_parse.core.tracks import Track
from rllib_parse.evaluation.records import cached_baselines
from rllib_parse.utils.types import Results, Settings


def stats(
    corpus: object = None, *, env: str | Family | None = None, track: str | None = None, **options: object
) -> Results:
    """Describes a task, and plays its baselines over all its sentences. It needs no training and no Ray.

    Args:
        corpus: The name or path of a corpus, or a list of those. By default, the family's default.
        env: The family, as `--env` takes it. By default, the chart parser.
        track: A benchmark track, which sets the task and the rules.
        **options: The environment's keywords, such as `height`. They override the track's.

    Returns:
        The task's `name`, the size of each of its `splits`, a summary of each of the `baselines`, a line on
        the `selection` of its sentences, and whatever else the family measures. A track adds its budgets, and
        its verdict on these options under `track`. On a track that is too large to play whole, the baselines
        play only the test sentences, which `tests` counts by task.

    Raises:
        InputError: If an option is bad, or the corpus cannot be read.
    """
    family = family_named(env)
    if corpus is not None:
        options = {"corpus": corpus, **options}
    chosen_track = family.track_named(track)
    track_settings = chosen_track.settings if chosen_track else {}
    keywords = {**track_settings, **options, **family.episode_options.for_scoring}
    if chosen_track and not chosen_track.plays_all:
        figures = _stats_on_tests(family, chosen_track, keywords)
    else:
        figures = family.stats(family.make_packed(**{"split": "all", **keywords}))
    if not chosen_track:
        return figures
    budgets = {f"{name}_budget": steps for name, steps in chosen_track.budgets.items()}
    return figures | budgets | {"track": chosen_track.verdict(chosen_track.departures(family, options))}


def _stats_on_tests(family: Family, track: Track, keywords: Settings) -> Results:
    """Returns the task's size, and the baselines on the track's test sentences. No others are prepared."""
    task = cast(BaseTask, family.make_packed(**keywords).task)
    if track.tests:
        test_envs = [family.make_packed(**{**keywords, **test, "split": "all"}) for test in track.tests]
    else:
        test_envs = [family.make_packed(**{**keywords, "task": task, "split": "test"})]
    test_sizes = {}
    episodes_by_baseline: dict[str, list] = {}
    for env in test_envs:
        test_task = cast(BaseTask, env.task)
        test_sizes[test_task.name] = len(env.examples)
        for name, summary in cached_baselines(test_task, env).items():
            # The random baseline plays a small task several times. Keep one pass, so tasks weigh by size.
            first_pass = cast(Summary, summary).episodes[: len(env.examples)]
            episodes_by_baseline.setdefault(name, []).extend(first_pass)
    return {
        "name": task.name,
        "trees": len(task.examples),
        "tokens": sum(len(example.words) for example in task.examples),
        "splits": task.split_sizes(),
        "tests": test_sizes,
        "baselines": {
            name: summarise(episodes, family.metrics) for name, episodes in episodes_by_baseline.items()
        },
        "selection": task.selection,
    }
