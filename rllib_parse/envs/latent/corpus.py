"""From what `--corpus` names to labelled texts.

A user's own table of texts, or of pairs, with labels.

The Stanford Sentiment Treebank, and SNLI as our sample or as its own download.
"""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SPLIT_NAMES, fetch_corpus, files_at, named_split
from rllib_parse.data.sheets import JSON_LINES, USUAL_NAMES, MissingColumnError, read_sheet
from rllib_parse.data.tree import Tree
from rllib_parse.envs.latent.example import REDUCED, SHIFTED, LabelledText, from_brackets, tokenised
from rllib_parse.envs.latent.listops import GENERATED, read_listops
from rllib_parse.envs.latent.options import LatentTaskOptions
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import decode, read_text
from rllib_parse.utils.progress import waiting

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


TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".txt", *JSON_LINES)
PAIR_NAMES = (("premise", "hypothesis"), ("sentence1", "sentence2"), ("text1", "text2"))


def read_table(path: Path, split: str | None, options: LatentTaskOptions) -> Iterator[LabelledText]:
    """A row's split is that of its `split` column, or else the file's. With neither, it is empty."""
    try:
        rows, lines, (label, *columns) = read_sheet(
            path, [options.label_column, *options.text_column], options.encoding
        )
    except MissingColumnError as error:
        raise InputError(f"{error}. Name the column with --label-column or --text-column") from None
    names = {name.casefold(): name for name in rows[0]}
    columns = columns or _usual_columns(path, names)
    for row, line in zip(rows, lines, strict=True):
        place = f"{path}, line {line}"
        texts = [
            tokenised(row[name]) if options.tokenise else " ".join(row[name].split()) for name in columns
        ]
        if empty := [
            name for name, cell in zip([*columns, label], [*texts, row[label]], strict=True) if not cell
        ]:
            raise InputError(f"{place}: the cell under {empty[0]!r} is empty")
        own = _split(row[names["split"]], place) if "split" in names else split or ""
        yield LabelledText(texts[0], row[label], own, path.name, "".join(texts[1:]), place=place)


def _usual_columns(path: Path, names: dict[str, str]) -> list[str]:
    for wanted in (*PAIR_NAMES, *((name,) for name in USUAL_NAMES)):
        if names.keys() >= set(wanted):
            return [names[name] for name in wanted]
    found = ", ".join(map(repr, names.values()))
    raise InputError(f"{path}: no column is named 'text'; found {found}. Name it with --text-column")


def _split(cell: str, place: str) -> str:
    if cell.casefold() not in SPLIT_NAMES:
        raise InputError(f"{place}: the split is {cell!r}, and not train, validation or test")
    return SPLIT_NAMES[cell.casefold()]


NAMES = (*GENERATED, "sst", "snli")


def read_examples(options: LatentTaskOptions) -> list[LabelledText]:
    with waiting("Reading the corpus"):
        examples = [one for entry in dict.fromkeys(options.corpus) for one in _read(entry, options)]
    if len({bool(one.second) for one in examples}) > 1:
        raise InputError("some of these corpora hold pairs, and some single texts")
    _check_spellings(examples)
    return _labelled(_shared_out(examples, options))


def _shared_out(examples: list[LabelledText], options: LatentTaskOptions) -> list[LabelledText]:
    """Only a table's rows have a `place`, and only they may lack a split."""
    split_of = options.splitter({one.split for one in examples if one.place})
    return [one._replace(split=split_of(one.split, one.words)) if one.place else one for one in examples]


def _labelled(examples: list[LabelledText]) -> list[LabelledText]:
    """SNLI and GLUE write -1 or a dash for no label. Beside 0 and 1 alone, or beside -2, it is a class."""
    labels = {one.label for one in examples}
    is_held_out = not any(one.label == "-1" and one.split == "train" for one in examples)
    is_gap = {"0", "1"} <= labels and "-2" not in labels and ("2" in labels or is_held_out)
    gaps = {"-1"} if is_gap else {NO_AGREEMENT} if "entailment" in labels else set()
    kept = [one for one in examples if one.label not in gaps]
    if len(kept) < len(examples):
        warn(f"examples left out, since {min(gaps)} stands for no label: {len(examples) - len(kept)}")
    return kept


def _check_spellings(examples: list[LabelledText]) -> None:
    """`Good` beside `good`, or `1.0` beside `1`, would silently be two classes."""
    seen: dict[str, LabelledText] = {}
    for label, one in {one.label: one for one in reversed(examples)}.items():
        other = seen.setdefault(re.sub(r"(?<=\d)\.0+$", "", label.casefold()), one)
        if other is not one:
            cause = f"the label {label!r} is {other.label!r} at {other.place}"
            raise InputError(f"{one.place}: {cause}. Spell each label one way")


def _read(entry: str, options: LatentTaskOptions) -> Iterable[LabelledText]:
    path = Path(entry).expanduser()
    if entry in NAMES:
        return _resplit(_named(entry, options), entry, options)
    if not path.exists():
        raise InputError(
            f"{entry}: no such file or folder, nor a corpus of labelled texts ({', '.join(NAMES)})"
        )
    if folder := snli_folder(path):
        return _resplit(read_snli_download(folder), entry, options)
    return (
        one for file in files_at(entry, TABLES) for one in read_table(file, named_split(file, entry), options)
    )


def _named(name: str, options: LatentTaskOptions) -> Iterable[LabelledText]:
    if name in GENERATED:
        return read_listops(name, options.split_seed)
    return read_sst(options.classes) if name == "sst" else read_snli_sample()


def _resplit(
    examples: Iterable[LabelledText], entry: str, options: LatentTaskOptions
) -> Iterator[LabelledText]:
    """A corpus keeps its own split, unless folds are asked for."""
    if options.shares != LatentTaskOptions.model_fields["shares"].default:
        warn(f"--shares has no effect on {entry}, which has its own split")
    for one in examples:
        yield one if options.fold is None else one._replace(split=options.split_of(one.words))
