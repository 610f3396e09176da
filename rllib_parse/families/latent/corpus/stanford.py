"""The Stanford Sentiment Treebank, and SNLI as our sample or as its own download."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from rllib_parse.corpora.brackets import read_treebank
from rllib_parse.corpora.downloads import fetch_corpus
from rllib_parse.corpora.tree import Tree
from rllib_parse.families.latent.corpus.example import (
    REDUCED,
    SHIFTED,
    LabelledText,
    from_brackets,
    tokenised,
)
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import decode, read_text

FILES = {"train": "train", "validation": "dev", "test": "test"}
SENTIMENTS = {
    2: ("negative", "negative", None, "positive", "positive"),
    5: ("very negative", "negative", "neutral", "positive", "very positive"),
}
SAMPLE_LABELS = {"1": "neutral", "2": "contradiction", "3": "entailment"}
NO_AGREEMENT = "-"  # SNLI's label where its annotators had no majority. Such pairs are not used.


def read_sst(classes: int) -> Iterator[LabelledText]:
    """Only a whole sentence's label is used."""
    for split, name in FILES.items():
        path = fetch_corpus("sst") / f"{name}.txt"
        for tree in read_treebank(read_text(path), str(path), strict=True).trees:
            if label := SENTIMENTS[classes][int(tree.label)]:
                yield LabelledText(" ".join(tree.words()), label, split, "sst", tree=_actions(tree))


def _actions(node: Tree | str) -> str:
    if isinstance(node, str):
        return SHIFTED
    first, *others = map(_actions, node.children)
    return first + "".join(other + REDUCED for other in others)


def read_snli_sample() -> Iterator[LabelledText]:
    folder = fetch_corpus("snli")
    for line in read_text(folder / "cat-train.csv").splitlines():
        label, _, first, second = line.split("\t")
        yield LabelledText(tokenised(first), SAMPLE_LABELS[label], "train", "snli", tokenised(second))
    for split in ("validation", "test"):
        columns = (read_text(folder / f"{one}.{FILES[split]}").splitlines() for one in ("s1", "s2", "labels"))
        for first, second, label in zip(*columns, strict=True):
            yield LabelledText(tokenised(first), label.strip(), split, "snli", tokenised(second))


def snli_folder(path: Path) -> Path | zipfile.Path | None:
    """Where SNLI's own files are, if `path` is its archive or a folder that it was unpacked in."""
    root = zipfile.Path(path) if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path) else path
    return next((one for one in (root, root / "snli_1.0") if (one / "snli_1.0_dev.jsonl").exists()), None)


def read_snli_download(folder: Path | zipfile.Path) -> Iterator[LabelledText]:
    for split, name in FILES.items():
        if not (file := folder / f"snli_1.0_{name}.jsonl").exists():
            raise InputError(f"{folder}: SNLI's {file.name} is missing")
        for number, line in enumerate(decode(file.read_bytes(), str(file)).split("\n"), 1):
            if line.strip() and (pair := _snli_pair(line, split, f"{file.name}, line {number}")):
                yield pair


def _snli_pair(line: str, split: str, place: str) -> LabelledText | None:
    try:
        row = json.loads(line)
        label, parses = row["gold_label"], [row[f"sentence{one}_binary_parse"].split(" ") for one in (1, 2)]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{place}: expected SNLI's JSON, with a gold label and two binary parses") from None
    (first, first_tree), (second, second_tree) = (from_brackets(filter(None, one)) for one in parses)
    pair = LabelledText(first, label, split, "snli", second, first_tree + second_tree, place)
    return None if label == NO_AGREEMENT else pair
