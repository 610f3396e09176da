"""The figures that describe a task."""

from rllib_parse.core.family import Family, Results
from rllib_parse.core.registry import family_named


def stats(corpus: object = None, *, env: str | Family | None = None, **options: object) -> Results:
    """A task's size and baselines, over all its sentences. The keywords are the environment's."""
    family, given = family_named(env), {} if corpus is None else {"corpus": corpus}
    return family.stats(family.make_packed(**{**given, "split": "all", **options}))
