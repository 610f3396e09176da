"""`parse` for the dependency environment."""

from typing import Any, cast

import numpy as np

from rllib_parse.core.abilities import Agent
from rllib_parse.core.parses import ParseRequest, Parses
from rllib_parse.core.play import BATCH, play_out
from rllib_parse.core.protocol import Sentence
from rllib_parse.data.tokens import BRACKETS, split_at_marks, tokens_of
from rllib_parse.envs.dependency.conllu import BLANK, FORM, Block, looks_like_conllu, read_conllu
from rllib_parse.envs.dependency.corpus import SUFFIXES
from rllib_parse.envs.dependency.packed import PackedDependencyEnv
from rllib_parse.evaluation.sentences import items_of
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, read_text
from rllib_parse.utils.progress import tracked

NO_WORDS: dict[str, Any] = {"words": [], "tree": None, "steps": None, "reason": "it has no words"}
_UNESCAPED = {escaped: bracket for bracket, escaped in BRACKETS.items()}


def dependency_parses(policy: Agent[PackedDependencyEnv], request: ParseRequest) -> Parses:
    """Each sentence's `words`, `heads`, `labels` and `steps`, and its `tree` as CoNLL-U."""
    blocks: list[Block] = []
    items, file = request.items, request.file
    if file and (text := _conllu_text(file, request.encoding)) is not None:
        blocks = read_conllu(text, str(file), needs_trees=False)
    else:
        items = items_of(request)
    blocks = [*(_block_of(number, *item) for number, item in enumerate(items, 1)), *blocks]
    fields = [own for _, own in items] + [{}] * (len(blocks) - len(items))
    env, playable = policy.make_env(split="all", **request.options), {}
    rows: dict[int, dict[str, Any]] = {}
    for number, block in enumerate(blocks):
        if reason := _obstacle(env, block):
            rows[number] = NO_WORDS | {"words": list(block.column(FORM)), "reason": reason}
            warn(f"{block.place}: not parsed, because {reason}")
        else:
            playable[number] = block
    rows |= zip(playable, _parsed(policy, env, list(playable.values())), strict=True)
    # A sentence that was not parsed keeps its place in the CoNLL-U, with no heads.
    texts = [
        rows[number]["tree"] or block.text(block.unparsed()._replace(heads=blanks, labels=blanks))
        for number, block in enumerate(blocks)
        if (blanks := cast(Any, (BLANK,) * len(block.column(FORM))))
    ]
    return Parses([rows[number] | own for number, own in enumerate(fields)], "".join(texts), is_format=True)


def _obstacle(env: PackedDependencyEnv, block: Block) -> str | None:
    try:
        env.options.check_length(words := len(block.column(FORM)))
    except InputError as limit:
        return str(limit)
    return None if words else "it has no words"


def _parsed(
    policy: Agent[PackedDependencyEnv], env: PackedDependencyEnv, blocks: list[Block]
) -> list[dict[str, Any]]:
    rows, guessed = [], 0
    for first in tracked(range(0, len(blocks), BATCH), "Parsing"):
        batch = blocks[first : first + BATCH]
        for slot, block in enumerate(batch):
            env.reset_to_sentence(slot, block.with_morphology(block.unparsed()))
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


def _conllu_text(file: StrPath, encoding: str | None) -> str | None:
    name = str(file).lower().removesuffix(".gz")
    if name.endswith(WORKBOOKS + OTHER_WORKBOOKS):
        return None
    text = read_text(file, encoding)
    return text if name.endswith(SUFFIXES) or looks_like_conllu(text) else None


def _block_of(number: int, sentence: Sentence, given: dict[str, Any]) -> Block:
    """Text is tokenised as English. A table's other columns become comments."""
    spaced = sentence.split() if isinstance(sentence, str) else [" ".join(word.split()) for word in sentence]
    split = [
        [_UNESCAPED.get(token, token) for part in split_at_marks(word) for token in tokens_of(part, ())]
        if isinstance(sentence, str)
        else [word]
        for word in spaced
    ]
    if not all(spaced):
        raise InputError(f"sentence {number} has an empty word")
    return Block.of_tokens(split, given.get("fields", {}), number)
