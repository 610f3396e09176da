"""`parse` for the latent environment: a text's label, and its tree."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
import torch

from rllib_parse.core.parses import Item, ParseRequest, Parses
from rllib_parse.core.play import play_out
from rllib_parse.core.protocol import Sentence
from rllib_parse.data.sheets import read_sheet
from rllib_parse.envs.latent.corpus import PAIR_NAMES
from rllib_parse.envs.latent.example import tokenised
from rllib_parse.envs.latent.model import TreeModel
from rllib_parse.envs.latent.packed import PAIR_MARK, PackedLatentEnv
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.evaluation.sentences import items_of
from rllib_parse.nn.policy import Policy
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked


def latent_parses(policy: Policy, request: ParseRequest) -> Parses:
    """A row also has the `label`, and its `probability`."""
    env = cast(PackedLatentEnv, policy.make_env(split="all", **request.options))
    items = _pairs_of(request) if env.vocabulary.has_pairs and request.file else items_of(request)
    rows = [_parse_one(policy, env, text) | fields for text, fields in tracked(items, "Parsing")]
    return Parses(rows, "".join(map(_shown, rows)))


def _pairs_of(request: ParseRequest) -> list[Item]:
    """From two columns, or else from lines that have the mark."""
    columns = request.columns
    for names in [columns] if len(columns) == 2 else () if columns else PAIR_NAMES:
        with suppress(*() if columns else (InputError,)):
            rows, _, (first, second) = read_sheet(str(request.file), names, request.encoding)
            pairs = [(f"{row[first]} {PAIR_MARK} {row[second]}", {"fields": row}) for row in rows]
            return [*request.items, *pairs]
    return items_of(request)


def _words(text: Sentence, vocabulary: Vocabulary) -> Sequence[str]:
    if not isinstance(text, str):
        return text
    if not vocabulary.tokenise:
        return text.split()
    joined = f" {PAIR_MARK} ".join(tokenised(part, vocabulary) for part in text.split(PAIR_MARK))
    return [word for word in joined.split(" ") if word]


@torch.no_grad()
def _parse_one(policy: Policy, env: PackedLatentEnv, text: Sentence) -> dict[str, Any]:
    words, model, slot = _words(text, env.vocabulary), cast(TreeModel, policy.model), np.arange(1)
    row: dict[str, Any] = {"words": list(words), "tree": None, "steps": None, "label": None}
    try:
        env.reset_to_sentence(0, words)
    except InputError as error:
        return row | {"reason": str(error)}
    play_out(env, slot, policy.player(env))
    best, label = model.classify(model.tensors(env.observe(slot)))[0].max(0)
    found = {"label": env.vocabulary.labels[int(label)], "probability": best.exp().item()}
    return row | found | {"tree": str(env.tree(0)), "steps": env.metrics(0)["steps"]}


def _shown(row: dict[str, Any]) -> str:
    if row["tree"] is None:
        return f"{' '.join(row['words'])}\nNo parse: {row['reason']}.\n\n"
    return f"{row['label']} ({row['probability']:.0%})\n{row['tree']}\n\n"
