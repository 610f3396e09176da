"""From a run, a grammar or neither to a reader."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rllib_parse.core.run_files import RESULTS
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.reading.base.protocol import Reader
from rllib_parse.reading.chart.readers import AgentReader, GrammarReader
from rllib_parse.reading.search.reader import SearchReader
from rllib_parse.reading.weighted.estimating import estimated, is_treebank
from rllib_parse.reading.weighted.reader import WeightedReader
from rllib_parse.utils.errors import InputError, UntrainedError
from rllib_parse.utils.files import StrPath, cache_folder

STANDARD = "standard"  # In place of a run. A folder of that name is ./standard.
READERS: dict[str, Callable[..., Reader]] = {"chart": AgentReader, "agenda": SearchReader}  # By family.


def standard_reader_folder() -> Path:
    return cache_folder() / "readers" / STANDARD


def open_reader(
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    must_be_paced: bool = True,
    encoding: str | None = None,
    level: int | None = None,
    counts_steps: bool = True,
    **options: Any,
) -> Reader:
    """A run's agent, or with no run a grammar's least-effort policy. The keywords are the episode's."""
    if grammar is not None and run is None:
        if level is not None:
            raise InputError("--level needs a run")
        return _grammar_reader(grammar, encoding, counts_steps, options)

    from rllib_parse.evaluation.elsewhere import for_own_sentences
    from rllib_parse.models.policy import load_policy

    if run in (None, STANDARD) and not ((run := standard_reader_folder()) / RESULTS).exists():
        raise UntrainedError(
            "there is no standard reader yet. Train it once with `rllib-parse read STIMULI --train`, "
            "or give --run or --grammar",
            "searcher",
            {"corpus": "open", "out": str(run)},
        )
    policy = load_policy(Path(str(run)).expanduser())
    if (family := policy.task.family.name) not in READERS:
        raise InputError(f"{run} is a {family} run, which does not read word by word")
    reader = READERS[family](for_own_sentences(policy, grammar, level, encoding), **options)
    if must_be_paced and not reader.is_paced:
        raise InputError(
            f"{run} was trained to read freely, so its steps belong to no word. Train one with "
            "`rllib-parse train searcher --corpus open`, or with --reading self-paced"
        )
    return reader


def _grammar_reader(
    grammar: Grammar | StrPath, encoding: str | None, counts_steps: bool, options: dict[str, Any]
) -> Reader:
    if not isinstance(grammar, Grammar) and is_treebank(grammar, encoding):
        return WeightedReader(estimated(grammar, encoding), counts_steps=False, **options)
    if (grammar := Grammar.of(grammar, encoding)).weights:
        return WeightedReader(grammar, counts_steps, **options)
    if not counts_steps:
        raise InputError("--only surprisal needs a grammar with weights, such as S -> NP VP [1.0]")
    return GrammarReader(grammar, **options)
