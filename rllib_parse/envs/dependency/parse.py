"""The `parse` command for dependency runs: from a user's text or CoNLL-U to parsed CoNLL-U."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from rllib_parse.core.abilities import Agent, ParseRequest, Parses
from rllib_parse.core.play import BATCH, play_out
from rllib_parse.envs.dependency.conllu import BLANK, FORM, Block, DependencyTree
from rllib_parse.envs.dependency.packed import PackedDependencyEnv
from rllib_parse.envs.dependency.tagging_model import TaggingModel
from rllib_parse.envs.dependency.user_text import read_request
from rllib_parse.nn.policy import Policy
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results


def parse_sentences(policy: Agent[PackedDependencyEnv], request: ParseRequest) -> Parses:
    """Parses a user's sentences.

    Each row has the sentence's `words`, `heads`, `labels` and `steps`, and its `tree` as CoNLL-U. The row of
    a sentence that cannot be parsed has a `reason`, and its `tree` is None.
    """
    env = policy.make_env(split="all", **request.options)
    blocks, extra_fields = read_request(request, env.vocabulary)
    rows: dict[int, Results] = {}
    parsable = []
    for index, block in enumerate(blocks):
        if reason := _why_unparsable(env, block):
            rows[index] = {"words": list(block.column(FORM)), "tree": None, "steps": None, "reason": reason}
            warn(f"{block.place}: not parsed, because {reason}")
        else:
            parsable.append(index)
    # A batch takes as many steps as its longest sentence, so those of like length go together.
    by_length = sorted(parsable, key=lambda index: len(blocks[index].rows))
    parsed = _parse_blocks(cast(Policy, policy), env, [blocks[index] for index in by_length])
    rows.update(zip(by_length, parsed, strict=True))
    # A sentence that was not parsed keeps its place in the CoNLL-U, with no heads.
    conllu = "".join(
        rows[index]["tree"] or block.text_without_arcs()
        for index, block in enumerate(blocks)
        if block.column(FORM)
    )
    return Parses([rows[index] | fields for index, fields in enumerate(extra_fields)], conllu, is_format=True)


def _why_unparsable(env: PackedDependencyEnv, block: Block) -> str | None:
    length = len(block.column(FORM))
    try:
        env.options.check_length(length)
    except InputError as error:
        return str(error)
    return None if length else "it has no words"


def _parse_blocks(policy: Policy, env: PackedDependencyEnv, blocks: list[Block]) -> list[Results]:
    """Runs the policy on the sentences in batches, and returns a row for each."""
    rows = []
    guessed_count = 0
    for first in tracked(range(0, len(blocks), BATCH), "Parsing"):
        batch = blocks[first : first + BATCH]
        sentences = [block.with_morphology(block.unparsed()) for block in batch]
        if isinstance(policy.model, TaggingModel):
            env.reset_to_trees(sentences)
            tagged = _with_predicted_tags(policy.model, env, sentences)
        else:
            tagged = list(map(env.vocabulary.tagger.tagged, sentences))
            guessed_count += sum(after != before for after, before in zip(tagged, sentences, strict=True))
            env.reset_to_trees(tagged)
        play_out(env, np.arange(len(batch)), policy.player(env))
        for slot, block in enumerate(batch):
            tree = env.tree(slot)
            assert tree
            rows.append(
                {
                    "words": list(tree.words),
                    "heads": list(tree.heads),
                    "labels": list(tree.labels),
                    "steps": env.metrics(slot)["steps"],
                    "tree": block.text(tree._replace(upos=tagged[slot].upos, xpos=tagged[slot].xpos)),
                }
            )
    if guessed_count:
        warn(
            f"{guessed_count} of {len(rows)} sentences lack tags, so a simple tagger guessed them. A run of "
            "the preset best, which has --encoder tagging, is trained for such text"
        )
    return rows


def _with_predicted_tags(
    model: TaggingModel, env: PackedDependencyEnv, sentences: Sequence[DependencyTree]
) -> Sequence[DependencyTree]:
    """Returns the sentences that the first slots are playing, with the model's tags in place of blanks."""
    if not any(BLANK in sentence.upos + sentence.xpos for sentence in sentences):
        return sentences
    observations = env.observe(np.arange(len(sentences)))
    predicted = model.predict_tags(observations)

    def filled(column: str, tags: tuple[str, ...], root_row: int) -> tuple[str, ...]:
        if BLANK in env.vocabulary.ids_by_column[column] and set(tags) != {BLANK}:
            return tags  # The treebank too leaves some words untagged.
        guesses = predicted[column][root_row + 1 : root_row + 1 + len(tags)]
        return tuple(guess if tag == BLANK else tag for tag, guess in zip(tags, guesses, strict=True))

    root_rows = observations.sequences["words"].offsets[:-1].tolist()
    return [
        sentence._replace(upos=filled("upos", sentence.upos, row), xpos=filled("xpos", sentence.xpos, row))
        for sentence, row in zip(sentences, root_rows, strict=True)
    ]
