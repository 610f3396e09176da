"""The `parse` command for latent-tree runs, which gives each text a tree and a label."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch

from rllib_parse.core.abilities import Item, ParseRequest, Parses
from rllib_parse.core.play import play_out
from rllib_parse.core.protocol import Sentence
from rllib_parse.data.sheets import read_sheet
from rllib_parse.envs.latent.corpus import PAIR_COLUMNS
from rllib_parse.envs.latent.example import tokenised
from rllib_parse.envs.latent.model import TreeModel
from rllib_parse.envs.latent.packed import PAIR_MARK, PackedLatentEnv
from rllib_parse.envs.latent.task import Vocabulary
from rllib_parse.evaluation.sentences import request_items
from rllib_parse.nn.policy import Policy
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results


def parse_texts(policy: Policy, request: ParseRequest) -> Parses:
    """Parses and classifies a user's texts. A row has `words`, `tree`, `steps`, `label` and `probability`."""
    env = cast(PackedLatentEnv, policy.make_env(split="all", **request.options))
    texts = _read_pairs(request) if env.vocabulary.has_pairs and request.file else request_items(request)
    rows = [_parse_text(policy, env, text) | fields for text, fields in tracked(texts, "Parsing")]
    return Parses(rows, "".join(map(_format_row, rows)))


def _read_pairs(request: ParseRequest) -> list[Item]:
    """Reads pairs from two columns of the file, or else from texts that contain `PAIR_MARK`."""
    if len(request.columns) == 2:
        return _read_pair_columns(request, request.columns)
    if not request.columns:
        for columns in PAIR_COLUMNS:
            try:
                return _read_pair_columns(request, columns)
            except InputError:
                continue  # The file is not a table with these columns.
    return request_items(request)


def _read_pair_columns(request: ParseRequest, columns: Sequence[str]) -> list[Item]:
    rows, _, (first, second) = read_sheet(str(request.file), columns, request.encoding)
    pairs = [(f"{row[first]} {PAIR_MARK} {row[second]}", {"fields": row}) for row in rows]
    return [*request.items, *pairs]


def _split_words(text: Sentence, vocabulary: Vocabulary) -> Sequence[str]:
    """Splits a text into words in the way that the training texts were split."""
    if not isinstance(text, str):
        return text
    if not vocabulary.tokenise:
        return text.split()
    joined = f" {PAIR_MARK} ".join(tokenised(part, vocabulary) for part in text.split(PAIR_MARK))
    return [word for word in joined.split(" ") if word]


@torch.no_grad()
def _parse_text(policy: Policy, env: PackedLatentEnv, text: Sentence) -> Results:
    """Returns one text's row, which has a `reason` in place of a tree if the text cannot be parsed."""
    words = _split_words(text, env.vocabulary)
    row: Results = {"words": list(words), "tree": None, "steps": None, "label": None}
    try:
        env.reset_to_sentence(0, words)
    except InputError as error:
        return row | {"reason": str(error)}
    slots = np.arange(1)
    play_out(env, slots, policy.player(env))
    model = cast(TreeModel, policy.model)
    log_prob, label = model.classify(model.tensors(env.observe(slots)))[0].max(0)
    return row | {
        "tree": str(env.tree(0)),
        "steps": env.metrics(0)["steps"],
        "label": env.vocabulary.labels[int(label)],
        "probability": log_prob.exp().item(),
    }


def _format_row(row: Results) -> str:
    if row["tree"] is None:
        return f"{' '.join(row['words'])}\nNo parse: {row['reason']}.\n\n"
    return f"{row['label']} ({row['probability']:.0%})\n{row['tree']}\n\n"
