"""`parse` for the searcher."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath
from rllib_parse.core.parses import Item, Parses
from rllib_parse.core.progress import tracked
from rllib_parse.evaluation.play import play_out
from rllib_parse.evaluation.sentences import items_in
from rllib_parse.families.chart.grammar.stimuli import tokens_for


def searched_parses(
    policy: Any,
    items: list[Item],
    file: StrPath | None,
    columns: Sequence[str],
    options: Mapping[str, object],
    encoding: str | None = None,
) -> Parses:
    """A row's `steps` are expansions."""
    env, rows, text = policy.make_env(split="all", **options), [], ""
    for sentence, fields in tracked(items + items_in(file, columns, encoding), "Parsing"):
        words = tokens_for(sentence, env.model.inventory)
        row: dict[str, Any] = {"words": list(words), "tree": None, "steps": None}
        try:
            env.reset_to_sentence(0, words)
        except InputError as limit:
            row["reason"], shown = str(limit), f"No parse: {limit}."
        else:
            if env.options.order == "learned":
                play_out(env, np.arange(1), policy.player(env))
            else:
                env.finish_best_first(0)
            row |= {"tree": str(env.tree(0)), "steps": env.metrics(0)["expansions"]}
            shown = "{tree}\nExpansions: {steps}.".format_map(row)
        rows.append(row | fields)
        text += f"{' '.join(words)}\n{shown}\n\n"
    return Parses(rows, text)
