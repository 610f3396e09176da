"""`parse` for the dependency environment."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.family import Agent
from rllib_parse.core.files import StrPath, read_text
from rllib_parse.core.parses import Item, Parses
from rllib_parse.core.protocol import Sentence
from rllib_parse.corpora.sheets import OTHER_WORKBOOKS, WORKBOOKS
from rllib_parse.corpora.tokens import BRACKETS, tokens_of
from rllib_parse.evaluation.play import BATCH, play_out
from rllib_parse.evaluation.sentences import items_in
from rllib_parse.families.dependency.conllu import FORM, Block, looks_like_conllu, read_conllu
from rllib_parse.families.dependency.corpus import SUFFIXES
from rllib_parse.families.dependency.packed import PackedDependencyEnv

NO_WORDS: dict[str, Any] = {"words": [], "tree": None, "steps": None, "reason": "it has no words"}
_UNESCAPED = {escaped: bracket for bracket, escaped in BRACKETS.items()}


def dependency_parses(
    policy: Agent[PackedDependencyEnv],
    items: list[Item],
    file: StrPath | None,
    columns: Sequence[str],
    options: Mapping[str, object],
) -> Parses:
    """Each sentence's `words`, `heads`, `labels` and `steps`, and its `tree` as CoNLL-U."""
    blocks: list[Block] = []
    if file and (text := _conllu_text(file)) is not None:
        blocks = read_conllu(text, str(file), needs_trees=False)
    elif file:
        items = items + items_in(file, columns)
    blocks = [*(_block_of(number, *item) for number, item in enumerate(items, 1)), *blocks]
    fields = [own for _, own in items] + [{}] * (len(blocks) - len(items))
    has_words = [bool(block.column(FORM)) for block in blocks]
    if empty := [block.place for block, has in zip(blocks, has_words, strict=True) if not has]:
        warn(f"left out of the CoNLL-U, for having no words: {', '.join(empty)}")
    parsed = iter(_parsed(policy, list(compress(blocks, has_words)), options))
    rows = [(next(parsed) if has else NO_WORDS) | own for has, own in zip(has_words, fields, strict=True)]
    return Parses(rows, "".join(row["tree"] or "" for row in rows), is_format=True)


def _parsed(
    policy: Agent[PackedDependencyEnv], blocks: list[Block], options: Mapping[str, object]
) -> list[dict[str, Any]]:
    env, rows, guessed = policy.make_env(split="all", **options), [], 0
    for first in range(0, len(blocks), BATCH):
        batch = blocks[first : first + BATCH]
        for slot, block in enumerate(batch):
            try:
                env.reset_to_sentence(slot, block.unparsed())
            except InputError as error:
                raise InputError(f"{block.place}: {error}") from None
        play_out(env, np.arange(len(batch)), policy.player(env))
        for slot, block in enumerate(batch):
            tree, given = env.tree(slot), block.unparsed()
            assert tree
            guessed += (tree.upos, tree.xpos) != (given.upos, given.xpos)
            found = {name: list(getattr(tree, name)) for name in ("words", "heads", "labels")}
            rows.append(found | {"steps": env.metrics(slot)["steps"], "tree": block.text(tree)})
    if guessed:
        warn(f"{guessed} of {len(rows)} sentences lack tags, so a simple tagger guessed them")
    return rows


def _conllu_text(file: StrPath) -> str | None:
    name = str(file).lower().removesuffix(".gz")
    if name.endswith(WORKBOOKS + OTHER_WORKBOOKS):
        return None
    text = read_text(file)
    return text if name.endswith(SUFFIXES) or looks_like_conllu(text) else None


def _block_of(number: int, sentence: Sentence, given: dict[str, Any]) -> Block:
    """Text is tokenised as English. A table's other columns become comments."""
    spaced = sentence.split() if isinstance(sentence, str) else [" ".join(word.split()) for word in sentence]
    split = [
        [_UNESCAPED.get(token, token) for token in tokens_of(word, ())[0]]
        if isinstance(sentence, str)
        else [word]
        for word in spaced
    ]
    if not all(spaced):
        raise InputError(f"sentence {number} has an empty word")
    return Block.of_tokens(split, given.get("fields", {}), number)
