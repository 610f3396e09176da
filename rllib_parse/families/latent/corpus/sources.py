"""From what `--corpus` names to labelled texts."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from rllib_parse.corpora.sources import files_at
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
    return examples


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
    return (one for file in files_at(entry, TABLES) for one in read_table(file, options))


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
