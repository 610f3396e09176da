"""From a run, a grammar or neither to a reader."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rllib_parse.envs.agenda.family import AgendaFamily
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.chart.readers import AgentReader, GrammarReader
from rllib_parse.reading.protocol import Reader
from rllib_parse.reading.search.reader import SearchReader
from rllib_parse.reading.weighted.reader import WeightedReader, estimated, is_treebank
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath

# The package's own reader, and the corpus that it was made from. A folder of that name is ./standard.
STANDARD, STANDARD_CORPUS = "standard", "open"
READERS: dict[str, Callable[..., Reader]] = {"chart": AgentReader, "agenda": SearchReader}  # By family.


def folder_of(run: StrPath | None) -> Path:
    return AgendaFamily.agents / STANDARD if run in (None, STANDARD) else Path(str(run)).expanduser()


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

    from rllib_parse.evaluation.agents import for_own_sentences
    from rllib_parse.nn.policy import load_policy

    policy = load_policy(folder_of(run))
    if (family := policy.task.family.name) not in READERS:
        raise InputError(f"{run} is a {family} run, which does not read word by word")
    reader = READERS[family](for_own_sentences(policy, grammar, level, encoding), **options)
    if must_be_paced and not reader.is_paced:
        raise InputError(
            f"{run} was trained to read freely, so its steps belong to no word. Train one with "
            "--reading self-paced, or leave out --run for the standard reader"
        )
    return reader


def _grammar_reader(
    grammar: Grammar | StrPath, encoding: str | None, counts_steps: bool, options: dict[str, Any]
) -> Reader:
    if not isinstance(grammar, Grammar) and is_treebank(grammar, encoding):
        pcfg, lexicon = estimated(grammar, encoding)
        return WeightedReader(pcfg, counts_steps=False, vocabulary=lexicon, **options)
    if (grammar := Grammar.of(grammar, encoding)).weights:
        return WeightedReader(grammar, counts_steps, **options)
    if not counts_steps:
        raise InputError("--only surprisal needs a grammar with weights, such as S -> NP VP [1.0]")
    return GrammarReader(grammar, **options)
