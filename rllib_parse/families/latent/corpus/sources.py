"""From what `--corpus` names to labelled texts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rllib_parse.corpora.sources import files_at, named_split
from rllib_parse.families.latent.corpus import stanford
from rllib_parse.families.latent.corpus.example import LabelledText
from rllib_parse.families.latent.corpus.listops import GENERATED, read_listops
from rllib_parse.families.latent.corpus.options import LatentTaskOptions
from rllib_parse.families.latent.corpus.tables import TABLES, read_table
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.progress import waiting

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
    gaps = {"-1"} if is_gap else {stanford.NO_AGREEMENT} if "entailment" in labels else set()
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
    if folder := stanford.snli_folder(path):
        return _resplit(stanford.read_snli_download(folder), entry, options)
    return (
        one for file in files_at(entry, TABLES) for one in read_table(file, named_split(file, entry), options)
    )


def _named(name: str, options: LatentTaskOptions) -> Iterable[LabelledText]:
    if name in GENERATED:
        return read_listops(name, options.split_seed)
    return stanford.read_sst(options.classes) if name == "sst" else stanford.read_snli_sample()


def _resplit(
    examples: Iterable[LabelledText], entry: str, options: LatentTaskOptions
) -> Iterator[LabelledText]:
    """A corpus keeps its own split, unless folds are asked for."""
    if options.shares != LatentTaskOptions.model_fields["shares"].default:
        warn(f"--shares has no effect on {entry}, which has its own split")
    for one in examples:
        yield one if options.fold is None else one._replace(split=options.split_of(one.words))
