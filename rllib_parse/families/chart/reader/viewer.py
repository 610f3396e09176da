"""One self-contained page that steps through the reading of a sentence."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, write_output
from rllib_parse.core.protocol import Status
from rllib_parse.corpora.tokens import words_of
from rllib_parse.corpora.tree import Tree
from rllib_parse.families.chart.grammar.stimuli import sentences_of
from rllib_parse.families.chart.kernels import stepping
from rllib_parse.families.chart.kernels.edges import END, START, Action, Edge
from rllib_parse.families.chart.kernels.goals import goal_stack
from rllib_parse.families.chart.kernels.readout import read_edge
from rllib_parse.families.chart.reader.effort import Reader, current_analysis, obstacle, open_reader
from rllib_parse.families.chart.treebank.factoring import REST

TEMPLATE = Path(__file__).parent / "viewer.html"
CANDIDATES_SHOWN = 6


def view(run: StrPath, sentence: str, out: StrPath, encoding: str | None = None) -> Path:
    """`run` may also be a grammar file, for the least-effort policy."""
    reader = (
        open_reader(grammar=run, encoding=encoding)
        if Path(run).is_file()
        else open_reader(run, must_be_paced=False)
    )
    grammar = reader.env.grammar
    sentences = sentences_of(words_of(sentence, grammar.word_numbers), grammar)
    if len(sentences) != 1:
        raise InputError(f"give one sentence to view; found {len(sentences)}")
    if limit := obstacle(reader, sentences[0].tokens):
        raise InputError(limit)
    # No word can end the script that holds the episode.
    data = json.dumps(episode(reader, sentences[0].tokens)).replace("<", "\\u003c")
    write_output(out, TEMPLATE.read_text(encoding="utf-8").replace("EPISODE_JSON", data), run)
    return Path(out)


def episode(reader: Reader, tokens: list[str]) -> dict[str, Any]:
    """The chart's `edges`, each with its partial tree, and the `states` before and after every step."""
    env, judge, slot = reader.env, reader.new_judge(), np.zeros(1, np.int64)
    env.reset_to_sentence(0, tokens)
    edges: list[dict[str, Any]] = []
    states: list[dict[str, Any]] = []
    action = None
    while True:
        words, chart, candidates, _ = stepping.view(env.pool, 0)
        for number in range(len(edges), len(chart)):
            edge = Edge.from_row(chart[number].tolist(), env.grammar, tokens)
            tree = (
                read_edge(stepping.chart_of(env.pool, 0), env.grammar, tokens, number)
                if edge.rhs
                else edge.lhs
            )
            wants = [_shown(name) for name in edge.rhs[edge.dot :]]
            edges.append(
                {"text": _shown(str(edge)), "tree": _nested(tree), "wants": wants, "word": len(words) - 1}
            )
        state: dict[str, Any] = {"read": len(words), "edges": len(chart), "action": action, "candidates": []}
        if reader.has_goals:
            state["goals"] = goal_stack(env.grammar.tables, chart).tolist()
        states.append(state | {"analysis": _latest_analysis(reader, chart)})
        if env.status(0) != Status.RUNNING:
            break
        chances = judge(slot).chances
        best = np.argsort(-chances, kind="stable")[:CANDIDATES_SHOWN]
        offered = [
            Action.from_row(candidates[one].tolist(), chart.tolist(), env.grammar, tokens) for one in best
        ]
        texts = [_shown(f"{one.kind} {one.edge or ''}".strip()) for one in offered]
        states[-1]["candidates"], action = (
            list(zip(texts, chances[best].round(4).tolist(), strict=True)),
            texts[0],
        )
        env.step(slot, best[:1])
    ending = "Parsed." if env.status(0) == Status.PARSED else f"No parse: {env.why_unfinished(0)}."
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "gave_up": env.words_given_up(0),
        "ending": ending,
    }


def _latest_analysis(reader: Reader, chart: np.ndarray) -> list[int]:
    """The last edge, after the anchored ones that lead up to its start."""
    if not len(chart):
        return []
    earlier = np.flatnonzero(chart[:, END] <= chart[-1, START])
    return [*earlier[current_analysis(reader.env.grammar, chart[earlier])[::-1]].tolist(), len(chart) - 1]


def _shown(text: str) -> str:
    return text.replace(REST, "…")


def _nested(tree: Tree | str) -> list:
    return [tree] if isinstance(tree, str) else [_shown(tree.label), *map(_nested, tree.children)]
