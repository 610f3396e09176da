"""The searcher's side of `rllib_parse.parse`: it parses a user's own sentences."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from rllib_parse.core.abilities import ParseRequest, Parses
from rllib_parse.core.play import play_out
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.version import searcher_version
from rllib_parse.evaluation.sentences import tokenised_items
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

BATCH = 256  # The sentences whose language-model vectors are held at once.


def parse_sentences(policy: "Policy", request: ParseRequest) -> Parses:
    """Returns a row for each sentence of the request. A row's `steps` is its number of expansions."""
    env = cast(PackedAgendaEnv, policy.make_env(split="all", **request.options))
    version = searcher_version(policy)
    sentences = tokenised_items(request, env.model.inventory)
    contexts = _contexts(env, [words for words, _ in sentences])
    rows = []
    text = ""
    for (words, fields), context in zip(tracked(sentences, "Parsing"), contexts, strict=True):
        row = _parse_sentence(env, policy, words, context)
        rows.append(row | {"reader_version": version} | fields)
        text += f"{' '.join(words)}\n{_describe(row)}\n\n"
    return Parses(rows, text)


def _parse_sentence(
    env: PackedAgendaEnv, policy: "Policy", words: Sequence[str], context: np.ndarray | None
) -> Results:
    """Returns one sentence's row. If the environment refuses the sentence, the row has the `reason`."""
    try:
        env.reset_to_sentence(0, words, context)
    except InputError as error:
        return {"words": list(words), "tree": None, "steps": None, "reason": str(error)}
    if env.options.order == "learned":
        play_out(env, np.arange(1), policy.player(env))
    else:
        env.finish_best_first(0)
    row: Results = {"words": list(words), "tree": str(env.tree(0)), "steps": env.metrics(0)["expansions"]}
    past_budget = [repr(words[token]) for token in env.search(0).tokens_past_budget()]
    if past_budget:
        row["note"] = f"the search ran past its budget at {', '.join(past_budget)}"
    return row


def _describe(row: Results) -> str:
    if "reason" in row:
        return f"No parse: {row['reason']}."
    text = f"{row['tree']}\nExpansions: {row['steps']}."
    return f"{text} Note: {row['note']}." if "note" in row else text


def _contexts(env: PackedAgendaEnv, sentences: list[Sequence[str]]) -> Iterator[np.ndarray | None]:
    """Yields each sentence's language-model vectors, or None for one that the environment will refuse.

    They are computed in batches, since a lone sentence costs the language model as much as several.
    """
    for start in range(0, len(sentences), BATCH):
        batch = [tuple(words) for words in sentences[start : start + BATCH]]
        allowed = [words for words in batch if 0 < len(words) <= env.options.max_sentence]
        contexts = dict(zip(allowed, env.model.contexts(allowed), strict=True)) if allowed else {}
        yield from map(contexts.get, batch)
