"""Scores a dependency run with the CoNLL 2018 script, from gold tags, from gold words and from raw text.

python -m benchmarks.dependency_scores runs/parser en_ewt-ud-test.conllu

Each input is made from the gold file, and goes through `parse` as a user's file would. Raw text has a line
for each paragraph, or for each sentence if the file marks few paragraphs. The intervals are 95% bootstrap
intervals over those.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from udtools import udeval

import rllib_parse
from rllib_parse.envs.dependency.conllu import Block, read_conllu, text_of
from rllib_parse.evaluation.intervals import ratio_resamples
from rllib_parse.utils import tables
from rllib_parse.utils.files import read_text

MEASURES = ("Sentences", "Words", "UPOS", "UAS", "LAS")
MIN_PARAGRAPHS = 100


def paragraphs_of(blocks: Sequence[Block]) -> list[list[Block]]:
    """Groups a treebank's sentences by paragraph. If it marks too few, each sentence stands alone."""
    paragraphs: list[list[Block]] = []
    for block in blocks:
        if block.starts_paragraph or not paragraphs:
            paragraphs.append([])
        paragraphs[-1].append(block)
    return paragraphs if len(paragraphs) >= MIN_PARAGRAPHS else [[block] for block in blocks]


def written(blocks: Sequence[Block]) -> str:
    """Returns the text of some sentences."""
    return text_of(token for block in blocks for token in block.tokens())


def inputs(paragraphs: Sequence[Sequence[Block]]) -> dict[str, str]:
    """Returns the contents of each input file, by its name in the table."""
    blocks = [block for paragraph in paragraphs for block in paragraph]
    untagged = (Block.from_tokens(block.tokens(), {}, number) for number, block in enumerate(blocks, 1))
    return {
        "Gold tags": "".join(block.text_without_arcs() for block in blocks),
        "Gold words": "".join(block.text_without_arcs() for block in untagged),
        "Raw text": "".join(f"{written(paragraph)}\n\n" for paragraph in paragraphs),
    }


def scores_by_paragraph(paragraphs: Sequence[Sequence[Block]], parsed: str) -> Iterator[dict]:
    """Yields the script's scores for each paragraph."""

    def letter_count(blocks: Sequence[Block]) -> int:
        return len("".join(written(blocks).split()))

    def loaded(blocks: Sequence[Block]) -> object:
        text = "".join(block.text(block.tree()) for block in blocks)
        return udeval.load_conllu(io.StringIO(text), "paragraph", {})

    parsed_blocks = iter(read_conllu(parsed, "the parse"))
    for paragraph in paragraphs:
        parsed_paragraph: list[Block] = []
        while letter_count(parsed_paragraph) < letter_count(paragraph):
            parsed_paragraph.append(next(parsed_blocks))
        yield udeval.evaluate(loaded(paragraph), loaded(parsed_paragraph))


def score_row(run: Path, paragraphs: Sequence[Sequence[Block]], file: Path) -> dict[str, str]:
    """Parses a file, and returns its F1 scores and speed. The time includes loading the run."""
    started = time.process_time()
    parses = rllib_parse.parse(run=run, file=file)
    seconds = time.process_time() - started
    scores = list(scores_by_paragraph(paragraphs, parses.text))
    row = {}
    for measure in MEASURES:
        correct = np.array([score[measure].correct for score in scores])
        totals = np.array([score[measure].gold_total + score[measure].system_total for score in scores])
        f1, *resamples = 100 * ratio_resamples(2 * correct, totals)
        low, high = np.percentile(resamples, [2.5, 97.5])
        row[measure] = f"{f1:.1f} ({low:.1f} to {high:.1f})" if measure.endswith("AS") else f"{f1:.1f}"
    return row | {"Words/s": f"{sum(len(parse['words']) for parse in parses) / seconds:,.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("gold", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    paragraphs = paragraphs_of(read_conllu(read_text(arguments.gold), str(arguments.gold)))
    rllib_parse.parse("This loads the compiled code.", run=arguments.run)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in inputs(paragraphs).items():
            file = Path(folder, "input.txt")
            file.write_text(text, encoding="utf-8")
            rows.append({"Input": name} | score_row(arguments.run, paragraphs, file))
    print(tables.markdown(rows))


if __name__ == "__main__":
    main()
