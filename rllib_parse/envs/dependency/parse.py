"""The `parse` command for dependency runs: from a user's text or CoNLL-U to parsed CoNLL-U."""

from collections.abc import Mapping

import numpy as np

from rllib_parse.core.abilities import Agent, ParseRequest, Parses
from rllib_parse.core.play import BATCH, play_out
from rllib_parse.core.protocol import Sentence
from rllib_parse.data.tokens import BRACKETS, split_at_marks, tokens_of
from rllib_parse.envs.dependency.conllu import FORM, Block, looks_like_conllu, read_conllu
from rllib_parse.envs.dependency.corpus import SUFFIXES
from rllib_parse.envs.dependency.packed import PackedDependencyEnv
from rllib_parse.evaluation.sentences import request_items
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, read_text
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results

_UNESCAPED = {escaped: bracket for bracket, escaped in BRACKETS.items()}


def parse_sentences(policy: Agent[PackedDependencyEnv], request: ParseRequest) -> Parses:
    """Parses a user's sentences.

    Each row has the sentence's `words`, `heads`, `labels` and `steps`, and its `tree` as CoNLL-U. The row of
    a sentence that cannot be parsed has a `reason`, and its `tree` is None.
    """
    blocks, extra_fields = _read_request(request)
    env = policy.make_env(split="all", **request.options)
    rows: dict[int, Results] = {}
    parsable: dict[int, Block] = {}
    for index, block in enumerate(blocks):
        if reason := _why_unparsable(env, block):
            rows[index] = {"words": list(block.column(FORM)), "tree": None, "steps": None, "reason": reason}
            warn(f"{block.place}: not parsed, because {reason}")
        else:
            parsable[index] = block
    rows.update(zip(parsable, _parse_blocks(policy, env, list(parsable.values())), strict=True))
    # A sentence that was not parsed keeps its place in the CoNLL-U, with no heads.
    conllu = "".join(
        rows[index]["tree"] or block.text_without_arcs()
        for index, block in enumerate(blocks)
        if block.column(FORM)
    )
    return Parses([rows[index] | fields for index, fields in enumerate(extra_fields)], conllu, is_format=True)


def _read_request(request: ParseRequest) -> tuple[list[Block], list[Results]]:
    """Returns the request's sentences as CoNLL-U blocks, and the extra fields of each one's output row."""
    conllu = _read_if_conllu(request.file, request.encoding) if request.file else None
    if conllu is None:
        file_blocks = []
        sentences = request_items(request)
    else:
        file_blocks = read_conllu(conllu, str(request.file), needs_trees=False)
        sentences = request.items
    blocks = [
        _sentence_to_block(number, sentence, extras.get("fields", {}))
        for number, (sentence, extras) in enumerate(sentences, 1)
    ]
    extra_fields = [extras for _, extras in sentences] + [{} for _ in file_blocks]
    return blocks + file_blocks, extra_fields


def _read_if_conllu(file: StrPath, encoding: str | None) -> str | None:
    """Returns the file's text if its name or its contents say that it is CoNLL-U."""
    name = str(file).lower().removesuffix(".gz")
    if name.endswith(WORKBOOKS + OTHER_WORKBOOKS):
        return None
    text = read_text(file, encoding)
    return text if name.endswith(SUFFIXES) or looks_like_conllu(text) else None


def _sentence_to_block(number: int, sentence: Sentence, table_row: Mapping[str, object]) -> Block:
    """Converts a sentence to CoNLL-U. Text is tokenised as English, and a table's cells become comments."""
    if isinstance(sentence, str):
        chunks = [_tokenise(chunk) for chunk in sentence.split()]
    else:
        words = [" ".join(word.split()) for word in sentence]
        if not all(words):
            raise InputError(f"sentence {number} has an empty word")
        chunks = [[word] for word in words]
    return Block.from_tokens(chunks, table_row, number)


def _tokenise(chunk: str) -> list[str]:
    return [_UNESCAPED.get(token, token) for part in split_at_marks(chunk) for token in tokens_of(part, ())]


def _why_unparsable(env: PackedDependencyEnv, block: Block) -> str | None:
    length = len(block.column(FORM))
    try:
        env.options.check_length(length)
    except InputError as error:
        return str(error)
    return None if length else "it has no words"


def _parse_blocks(
    policy: Agent[PackedDependencyEnv], env: PackedDependencyEnv, blocks: list[Block]
) -> list[Results]:
    """Runs the policy on the sentences in batches, and returns a row for each."""
    rows = []
    auto_tagged = 0
    for first in tracked(range(0, len(blocks), BATCH), "Parsing"):
        batch = blocks[first : first + BATCH]
        for slot, block in enumerate(batch):
            env.reset_to_sentence(slot, block.with_morphology(block.unparsed()))
        play_out(env, np.arange(len(batch)), policy.player(env))
        for slot, block in enumerate(batch):
            tree = env.tree(slot)
            assert tree
            original = block.unparsed()
            auto_tagged += (tree.upos, tree.xpos) != (original.upos, original.xpos)
            rows.append(
                {
                    "words": list(tree.words),
                    "heads": list(tree.heads),
                    "labels": list(tree.labels),
                    "steps": env.metrics(slot)["steps"],
                    "tree": block.text(tree),
                }
            )
    if auto_tagged:
        warn(f"{auto_tagged} of {len(rows)} sentences lack tags, so a simple tagger guessed them")
    return rows
