"""Reads the labelled texts that `--corpus` names.

The sources are ListOps, the Stanford Sentiment Treebank (SST), SNLI (the named sample, or the full download),
and a user's tables of texts or of pairs of texts.
"""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SPLIT_NAMES, fetch_corpus, files_at, split_named_by_path
from rllib_parse.data.sheet_headers import SENTENCE_COLUMN_NAMES, MissingColumnError
from rllib_parse.data.sheets import JSON_LINES, read_sheet
from rllib_parse.data.tree import Tree
from rllib_parse.envs.latent.example import REDUCED, SHIFTED, LabelledText, from_brackets, tokenised
from rllib_parse.envs.latent.listops import GENERATED_SPLITS, read_listops
from rllib_parse.envs.latent.options import LatentTaskOptions
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import decode, read_text
from rllib_parse.utils.progress import waiting

CORPUS_NAMES = (*GENERATED_SPLITS, "sst", "snli")
SPLIT_FILE_NAMES = {"train": "train", "validation": "dev", "test": "test"}  # In SST and SNLI.
# By the number of classes, the label of each of SST's five scores. None drops the sentence.
SST_LABELS = {
    2: ("negative", "negative", None, "positive", "positive"),
    5: ("very negative", "negative", "neutral", "positive", "very positive"),
}
SNLI_SAMPLE_LABELS = {"1": "neutral", "2": "contradiction", "3": "entailment"}
NO_AGREEMENT = "-"  # SNLI's label where its annotators had no majority. Such pairs are not used.
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".txt", *JSON_LINES)
PAIR_COLUMNS = (("premise", "hypothesis"), ("sentence1", "sentence2"), ("text1", "text2"))


def read_examples(options: LatentTaskOptions) -> list[LabelledText]:
    """Returns the examples of all the corpora, each with a label and a split."""
    with waiting("Reading the corpus"):
        examples = [
            example for entry in dict.fromkeys(options.corpus) for example in _read_corpus(entry, options)
        ]
    if len({bool(example.second) for example in examples}) > 1:
        raise InputError("some of these corpora hold pairs, and some single texts")
    _check_label_spellings(examples)
    return _drop_unlabelled(_assign_splits(examples, options))


def _read_corpus(entry: str, options: LatentTaskOptions) -> Iterator[LabelledText]:
    """Reads one value of `--corpus`: a corpus name, SNLI's download, a table or a folder of tables."""
    path = Path(entry).expanduser()
    if entry in CORPUS_NAMES:
        yield from _apply_folds(_read_named(entry, options), entry, options)
    elif not path.exists():
        raise InputError(
            f"{entry}: no such file or folder, nor a corpus of labelled texts ({', '.join(CORPUS_NAMES)})"
        )
    elif folder := _find_snli(path):
        yield from _apply_folds(_read_snli_download(folder), entry, options)
    else:
        for file in files_at(entry, TABLE_SUFFIXES):
            yield from _read_table(file, split_named_by_path(file, entry), options)


def _read_named(name: str, options: LatentTaskOptions) -> Iterable[LabelledText]:
    if name in GENERATED_SPLITS:
        return read_listops(name, options.split_seed)
    return _read_sst(options.classes) if name == "sst" else _read_snli_sample()


def _apply_folds(
    examples: Iterable[LabelledText], entry: str, options: LatentTaskOptions
) -> Iterator[LabelledText]:
    """Re-splits a corpus that has standard splits if `--fold` is set, and otherwise leaves it as it is."""
    if options.shares != LatentTaskOptions.model_fields["shares"].default:
        warn(f"--shares has no effect on {entry}, which has its own split")
    for example in examples:
        yield example if options.fold is None else example._replace(split=options.split_of(example.words))


def _assign_splits(examples: list[LabelledText], options: LatentTaskOptions) -> list[LabelledText]:
    """Splits the rows of a user's files, which alone have a `place` and may lack a split."""
    assign_split = options.splitter({example.split for example in examples if example.place})
    return [
        example._replace(split=assign_split(example.split, example.words)) if example.place else example
        for example in examples
    ]


def _drop_unlabelled(examples: list[LabelledText]) -> list[LabelledText]:
    """Drops the examples whose label is a placeholder, with a warning."""
    placeholder = _missing_label(examples)
    labelled = [example for example in examples if example.label != placeholder]
    if dropped := len(examples) - len(labelled):
        warn(f"examples left out, since {placeholder} stands for no label: {dropped}")
    return labelled


def _missing_label(examples: list[LabelledText]) -> str | None:
    """Returns the label that means "no label", if there is one. SNLI and GLUE write -1 or a dash.

    On a scale that also has -2, or in a train split whose other labels are 0 and 1, -1 is a real class.
    """
    labels = {example.label for example in examples}
    is_in_train = any(example.label == "-1" and example.split == "train" for example in examples)
    if {"0", "1"} <= labels and "-2" not in labels and ("2" in labels or not is_in_train):
        return "-1"
    return NO_AGREEMENT if "entailment" in labels else None


def _check_label_spellings(examples: list[LabelledText]) -> None:
    """Raises InputError for labels like `Good` and `good`, or `1.0` and `1`, which would be two classes."""
    first_with_label = {example.label: example for example in reversed(examples)}
    by_normal_form: dict[str, LabelledText] = {}
    for label, example in first_with_label.items():
        other = by_normal_form.setdefault(re.sub(r"(?<=\d)\.0+$", "", label.casefold()), example)
        if other is not example:
            cause = f"the label {label!r} is {other.label!r} at {other.place}"
            raise InputError(f"{example.place}: {cause}. Spell each label one way")


def _read_sst(classes: int) -> Iterator[LabelledText]:
    """Yields SST's sentences with their trees. The labels of phrases are not used."""
    for split, name in SPLIT_FILE_NAMES.items():
        path = fetch_corpus("sst") / f"{name}.txt"
        for tree in read_treebank(read_text(path), str(path), strict=True).trees:
            if label := SST_LABELS[classes][int(tree.label)]:
                yield LabelledText(" ".join(tree.words()), label, split, "sst", tree=_tree_to_actions(tree))


def _tree_to_actions(node: Tree | str) -> str:
    """Returns the shifts and reduces that build a tree, which is binarised to the left."""
    if isinstance(node, str):
        return SHIFTED
    first, *others = map(_tree_to_actions, node.children)
    return first + "".join(other + REDUCED for other in others)


def _read_snli_sample() -> Iterator[LabelledText]:
    folder = fetch_corpus("snli")
    for line in read_text(folder / "cat-train.csv").splitlines():
        label, _, premise, hypothesis = line.split("\t")
        yield LabelledText(
            tokenised(premise), SNLI_SAMPLE_LABELS[label], "train", "snli", tokenised(hypothesis)
        )
    for split in ("validation", "test"):
        files = [folder / f"{column}.{SPLIT_FILE_NAMES[split]}" for column in ("s1", "s2", "labels")]
        for premise, hypothesis, label in zip(*(read_text(file).splitlines() for file in files), strict=True):
            yield LabelledText(tokenised(premise), label.strip(), split, "snli", tokenised(hypothesis))


def _find_snli(path: Path) -> Path | zipfile.Path | None:
    """Returns the folder of SNLI's files, if `path` is its archive or a folder that it was unpacked in."""
    root = zipfile.Path(path) if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path) else path
    for folder in (root, root / "snli_1.0"):
        if (folder / "snli_1.0_dev.jsonl").exists():
            return folder
    return None


def _read_snli_download(folder: Path | zipfile.Path) -> Iterator[LabelledText]:
    for split, name in SPLIT_FILE_NAMES.items():
        file = folder / f"snli_1.0_{name}.jsonl"
        if not file.exists():
            raise InputError(f"{folder}: SNLI's {file.name} is missing")
        for number, line in enumerate(decode(file.read_bytes(), str(file)).split("\n"), 1):
            if line.strip():
                pair = _parse_snli_line(line, split, f"{file.name}, line {number}")
                if pair.label != NO_AGREEMENT:
                    yield pair


def _parse_snli_line(line: str, split: str, place: str) -> LabelledText:
    try:
        row = json.loads(line)
        label = row["gold_label"]
        premise_tokens = row["sentence1_binary_parse"].split(" ")
        hypothesis_tokens = row["sentence2_binary_parse"].split(" ")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{place}: expected SNLI's JSON, with a gold label and two binary parses") from None
    premise, premise_tree = from_brackets(filter(None, premise_tokens))
    hypothesis, hypothesis_tree = from_brackets(filter(None, hypothesis_tokens))
    return LabelledText(premise, label, split, "snli", hypothesis, premise_tree + hypothesis_tree, place)


def _read_table(path: Path, file_split: str | None, options: LatentTaskOptions) -> Iterator[LabelledText]:
    """Yields a table's rows. A row's split is its `split` cell, or else `file_split`, or else empty."""
    try:
        rows, lines, (label_column, *text_columns) = read_sheet(
            path, [options.label_column, *options.text_column], options.encoding
        )
    except MissingColumnError as error:
        raise InputError(f"{error}. Name the column with --label-column or --text-column") from None
    headers = {name.casefold(): name for name in rows[0]}
    text_columns = text_columns or _default_text_columns(path, headers)
    for row, line in zip(rows, lines, strict=True):
        place = f"{path}, line {line}"
        texts = [
            tokenised(row[name]) if options.tokenise else " ".join(row[name].split()) for name in text_columns
        ]
        label = row[label_column]
        for name, cell in zip([*text_columns, label_column], [*texts, label], strict=True):
            if not cell:
                raise InputError(f"{place}: the cell under {name!r} is empty")
        split = _parse_split(row[headers["split"]], place) if "split" in headers else file_split
        second = texts[1] if len(texts) > 1 else ""
        yield LabelledText(texts[0], label, split or "", path.name, second, place=place)


def _default_text_columns(path: Path, headers: dict[str, str]) -> list[str]:
    """Finds the text columns by their usual names. `headers` maps case-folded names to the table's."""
    single_columns = [(name,) for name in SENTENCE_COLUMN_NAMES]
    for names in (*PAIR_COLUMNS, *single_columns):
        if all(name in headers for name in names):
            return [headers[name] for name in names]
    present = ", ".join(map(repr, headers.values()))
    raise InputError(f"{path}: no column is named 'text'; found {present}. Name it with --text-column")


def _parse_split(cell: str, place: str) -> str:
    if cell.casefold() not in SPLIT_NAMES:
        raise InputError(f"{place}: the split is {cell!r}, and not train, validation or test")
    return SPLIT_NAMES[cell.casefold()]
