"""The figures that describe a task."""

from typing import Any, cast

from rllib_parse.core.family import Family, Results
from rllib_parse.core.registry import family_named
from rllib_parse.core.summary import Summary, summarise
from rllib_parse.core.task import BaseTask
from rllib_parse.core.tracks import Track
from rllib_parse.evaluation.records import baselines_of


def stats(
    corpus: object = None, *, env: str | Family | None = None, track: str | None = None, **options: object
) -> Results:
    """A task's size and baselines, over all its sentences. The keywords are the environment's."""
    family, given = family_named(env), ({} if corpus is None else {"corpus": corpus}) | options
    if not (chosen := family.track_named(track)):
        return family.stats(
            family.make_packed(**{"split": "all", **given, **family.episode_options.for_scoring})
        )
    keywords = {**chosen.settings, **given, **family.episode_options.for_scoring}
    figures = (
        family.stats(family.make_packed(**{"split": "all", **keywords}))
        if chosen.plays_all
        else _sizes_and_tests(family, chosen, keywords)
    )
    budgets = {f"{name}_budget": steps for name, steps in chosen.budgets.items()}
    return figures | budgets | {"track": chosen.verdict(chosen.departures(family, given))}


def _sizes_and_tests(family: Family, track: Track, keywords: dict[str, Any]) -> Results:
    """Only the test sentences are played, and nothing else is prepared."""
    task = cast(BaseTask, family.make_packed(**keywords).task)
    tests = [family.make_packed(**{**keywords, **test, "split": "all"}) for test in track.tests]
    tests = tests or [family.make_packed(**{**keywords, "task": task, "split": "test"})]
    played = [cast(dict[str, Summary], baselines_of(cast(BaseTask, env.task), env)) for env in tests]
    # A sentence that is played many times at random must count no more than any other.
    baselines = {
        name: summarise(
            [
                one
                for env, own in zip(tests, played, strict=True)
                for one in own[name].episodes[: len(env.examples)]
            ],
            family.metrics,
        )
        for name in played[0]
    }
    return {
        "name": task.name,
        "trees": len(task.examples),
        "tokens": sum(len(example.words) for example in task.examples),
        "splits": task.split_sizes(),
        "tests": {cast(BaseTask, env.task).name: len(env.examples) for env in tests},
        "baselines": baselines,
        "selection": task.selection,
    }
