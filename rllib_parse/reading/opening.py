"""Builds a reader from a trained run, a grammar, a treebank or the packaged standard reader."""

from collections.abc import Callable
from pathlib import Path

from rllib_parse.envs.agenda.family import AgendaFamily
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.reading.readers.chart.readers import AgentReader, GrammarReader
from rllib_parse.reading.readers.protocol import Reader
from rllib_parse.reading.readers.search.reader import SearchReader
from rllib_parse.reading.readers.weighted.reader import WeightedReader
from rllib_parse.reading.readers.weighted.treebank_grammar import estimate_pcfg, is_treebank
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.types import Settings

STANDARD = "standard"  # Names the packaged reader. A folder of that name must be written ./standard.
STANDARD_CORPUS = "open"  # The corpus that it was trained on.
READERS_BY_FAMILY: dict[str, Callable[..., Reader]] = {"chart": AgentReader, "agenda": SearchReader}


def reader_folder(run: StrPath | None) -> Path:
    """Returns the folder of a run, or of the standard reader if `run` is None or "standard"."""
    return AgendaFamily.agents / STANDARD if run in (None, STANDARD) else Path(str(run)).expanduser()


def open_reader(
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    *,
    must_be_paced: bool = True,
    encoding: str | None = None,
    level: int | None = None,
    counts_steps: bool = True,
    **options: object,
) -> Reader:
    """Returns a run's agent as a reader, or a grammar's least-effort reader if only `grammar` is set.

    With neither, it returns the standard reader. With both, the run's agent reads under the grammar.

    Args:
        run: The folder of a run or an export, or "standard".
        grammar: A grammar, its file, or a treebank from which to estimate a PCFG.
        must_be_paced: Whether to refuse an agent that was not trained to read self-paced.
        encoding: The encoding of the grammar's file.
        level: The generated level under whose grammar the run's agent reads.
        counts_steps: If false, a weighted grammar gives only its probabilistic measures.
        **options: Options of the environment, such as `word_budget`.
    """
    if grammar is not None and run is None:
        if level is not None:
            raise InputError("--level needs a run")
        return _grammar_reader(grammar, encoding, counts_steps, options)

    from rllib_parse.evaluation.agents import policy_for_user_sentences
    from rllib_parse.nn.policy import load_policy

    policy = load_policy(reader_folder(run))
    family = policy.task.family.name
    if family not in READERS_BY_FAMILY:
        raise InputError(f"{run} is a {family} run, which does not read word by word")
    reader = READERS_BY_FAMILY[family](policy_for_user_sentences(policy, grammar, level, encoding), **options)
    if must_be_paced and not reader.is_paced:
        raise InputError(
            f"{run} was trained to read freely, so its steps belong to no word. Train one with "
            "--reading self-paced, or leave out --run for the standard reader"
        )
    return reader


def _grammar_reader(
    source: Grammar | StrPath, encoding: str | None, counts_steps: bool, options: Settings
) -> Reader:
    """Returns the reader of a treebank, a PCFG or a CFG. A treebank's grammar is too large to count steps."""
    if not isinstance(source, Grammar) and is_treebank(source, encoding):
        pcfg, lexicon = estimate_pcfg(source, encoding)
        return WeightedReader(pcfg, counts_steps=False, vocabulary=lexicon, **options)
    grammar = Grammar.of(source, encoding)
    if grammar.weights:
        return WeightedReader(grammar, counts_steps, **options)
    if not counts_steps:
        raise InputError("--only surprisal needs a grammar with weights, such as S -> NP VP [1.0]")
    return GrammarReader(grammar, **options)
