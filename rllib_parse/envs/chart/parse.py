"""`parse` for the chart environment."""

from typing import Any

import numpy as np

from rllib_parse.core.abilities import Agent
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.play import PlayerMaker, play_out
from rllib_parse.core.protocol import Sentence
from rllib_parse.core.rendering import Step, as_table
from rllib_parse.envs.chart.baselines import oracle
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.rendering import episode_steps
from rllib_parse.envs.chart.task import Task
from rllib_parse.evaluation.sentences import split_items
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

MEASURES = ("steps", "return", "regret", "efficiency", "lag", "after_last_word")
PACE = (
    "Efficiency: {efficiency:.2f} (the fewest steps, over those taken). On average an edge was built "
    "{lag:.1f} words behind the last one read, and {after_last_word:.0%} were built after the last word.\n"
)


def chart_parses(policy: Agent[PackedChartEnv], request: ParseRequest) -> Parses:
    """A row also has the number of `parses` under the grammar, and the `actions` taken."""
    return _parse_all(policy.make_env(split="all", **request.options), policy.player, request)


def oracle_parses(grammar: Grammar, request: ParseRequest) -> Parses:
    return _parse_all(PackedChartEnv(Task(grammar), **request.options), oracle, request)


def _parse_all(env: PackedChartEnv, make_player: PlayerMaker, request: ParseRequest) -> Parses:
    _ = env.grammar.tables  # A grammar that is past a limit is no fault of one sentence.
    items = tracked(split_items(request, env.grammar), "Parsing")
    rows = [_parse_one(env, make_player, words) | fields for words, fields in items]
    return Parses(rows, "".join(map(_shown, rows)))


def _shown(row: dict[str, Any]) -> str:
    words = " ".join(row["words"])
    if row["tree"] is None:
        return f"{words}\nNo parse: {row['reason']}.\n\n"
    table = as_table([Step(**step) for step in row["actions"]])
    parses = f" Parses under the grammar: {row['parses']}." if row["parses"] else ""
    pace = PACE.format_map(row) if "efficiency" in row else ""
    return f"{words}\n{table}{row['tree']}\nSteps: {row['steps']}.{parses}\n{pace}\n"


def _parse_one(env: PackedChartEnv, make_player: PlayerMaker, words: Sentence) -> dict[str, Any]:
    row: dict[str, Any] = {"words": list(words), "tree": None, "steps": None, "parses": None}
    if not words:
        return row | {"reason": "it has no words"}
    try:
        env.reset_to_sentence(0, words)
        if env.options.target == "forest":
            row["parses"] = env.playing(0).forest.count_parses()
        if row["parses"] == 0:
            return row | {"reason": env.playing(0).why_no_parse()}
        play_out(env, np.arange(1), make_player(env))
    except InputError as limit:
        return row | {"reason": str(limit)}
    if not (tree := env.tree(0)):
        return row | {"reason": env.why_unfinished(0)}
    measured = {name: value for name, value in env.metrics(0, detailed=True).items() if name in MEASURES}
    return row | measured | {"tree": str(tree), "actions": [step._asdict() for step in episode_steps(env, 0)]}
