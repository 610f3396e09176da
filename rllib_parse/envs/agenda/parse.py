"""`parse` for the searcher."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.play import play_out
from rllib_parse.envs.agenda.version import version_of
from rllib_parse.evaluation.sentences import split_items
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked

BATCH = 256  # Sentences whose vectors are held at once.


def searched_parses(policy: Any, request: ParseRequest) -> Parses:
    """A row's `steps` are expansions."""
    env, rows, text = policy.make_env(split="all", **request.options), [], ""
    version, items = version_of(policy), split_items(request, env.model.inventory)
    contexts = _contexts(env, [words for words, _ in items])
    for (words, fields), context in zip(tracked(items, "Parsing"), contexts, strict=True):
        row: dict[str, Any] = {"words": list(words), "tree": None, "steps": None}
        try:
            env.reset_to_sentence(0, words, context)
        except InputError as limit:
            row["reason"], shown = str(limit), f"No parse: {limit}."
        else:
            if env.options.order == "learned":
                play_out(env, np.arange(1), policy.player(env))
            else:
                env.finish_best_first(0)
            row |= {"tree": str(env.tree(0)), "steps": env.metrics(0)["expansions"]}
            shown = "{tree}\nExpansions: {steps}.".format_map(row)
            if past_budget := [repr(words[token]) for token in env.search(0).tokens_past_budget()]:
                row["note"] = f"the search ran past its budget at {', '.join(past_budget)}"
                shown += f" Note: {row['note']}."
        rows.append(row | {"reader_version": version} | fields)
        text += f"{' '.join(words)}\n{shown}\n\n"
    return Parses(rows, text)


def _contexts(env: Any, sentences: list[Sequence[str]]) -> Iterator[np.ndarray | None]:
    """A lone sentence costs the language model as much as several. It runs none that will be refused."""
    for first in range(0, len(sentences), BATCH):
        batch = [tuple(words) for words in sentences[first : first + BATCH]]
        allowed = [words for words in batch if 0 < len(words) <= env.options.max_sentence]
        found = dict(zip(allowed, env.model.contexts(allowed), strict=True)) if allowed else {}
        yield from map(found.get, batch)
