"""`read`: from a user's file of stimuli to a table of word-by-word measures."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from rllib_parse.data.regions import shown_texts
from rllib_parse.data.sheets import Sheet, kept_apart, stimulus_sheet
from rllib_parse.data.stimuli import closed_words
from rllib_parse.data.texts import check_not_word_by_word
from rllib_parse.data.tokens import words_of
from rllib_parse.envs.agenda.options import GPT2, NO_MODEL
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.protocol import Reader, signature
from rllib_parse.reading.regions import by_region
from rllib_parse.reading.rows import LM_SURPRISAL, ItemReading, add_surprisal, columns_of, read_items
from rllib_parse.reading.structure import add_node_counts, tree_rows, understood
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import is_same_file, output_file
from rllib_parse.utils.progress import tracked

WHICH_COLUMN, BARE_COLUMNS = "column", ("position", "word", LM_SURPRISAL, "note")
LONG, SHOWN = 300, 60  # A text of more characters than the first is cut to the second, on each of its rows.
Rows = list[dict[str, Any]]


def read(
    stimuli: StrPath | Iterable[str],
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    columns: str | Sequence[str] = (),
    language_model: str | None = None,
    only: Literal["surprisal"] | None = None,
    by: Literal["word", "region"] = "word",
    region_mark: str | None = None,
    single_words: bool = False,
    nodes: bool = False,
    trees: StrPath | None = None,
    trees_at: Literal["end", "word"] = "end",
    samples: int = 0,
    seed: int = 0,
    out: StrPath | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Rows:
    """One row for each word of a file's items, or of a list of texts. docs/reading.md defines the columns.

    With neither `run` nor `grammar`, the standard reader reads. The keywords are the episode's options.
    """
    if only not in (None, "surprisal") or by not in ("word", "region"):
        raise InputError("--only takes surprisal, and --by takes word or region")
    if only and (run or samples or (not grammar and (options or language_model == NO_MODEL))):
        raise InputError(
            "--only surprisal takes a --language-model or a weighted --grammar, and runs no reader"
        )
    target, tree_file = (
        output_file(path, input_files(stimuli, run=run, grammar=grammar, language_model=language_model), True)
        if path
        else None
        for path in (out, trees)
    )
    if target and is_same_file(target, tree_file):
        raise InputError("--trees and --out need a file each")
    if trees_at not in ("end", "word") or (trees_at == "word" and not trees):
        raise InputError("--trees-at takes end or word, and needs --trees")
    sheet = stimulus_sheet(stimuli, columns, encoding)
    if seed and not samples:
        warn("--seed has no effect without --samples")
    written = [row[name] for row in sheet.rows for name in sheet.chosen]
    if not single_words:
        check_not_word_by_word(written)

    reader = (
        None
        if only and not grammar
        else open_reader(run, grammar, encoding=encoding, counts_steps=not only, **options)
    )
    vocabulary = reader.vocabulary if reader else None
    known = vocabulary.word_numbers if vocabulary else ()
    for sign in () if region_mark else "|/":
        if sign in closed_words(vocabulary) and any(sign in text.split() for text in written):
            raise InputError(
                f"{sign!r} is a word of the grammar, and may also mark regions. Give --region-mark"
            )
    shown, mark = shown_texts(written, region_mark, vocabulary)
    if by == "region" and not mark:
        raise InputError("--by region needs stimuli whose regions are marked with | or /")
    texts = [item.text for item in shown]
    if target and by == "word":
        tables.check_size(target, sum(len(text.split()) for text in texts))
    language_model = language_model or (reader.language_model if reader else GPT2)
    if (nodes or trees) and not (reader and "steps" in reader.columns):
        raise InputError("--nodes and --trees need a reader that builds trees, and here none is run")
    if trees_at == "word" and not (reader and reader.has_beam):
        raise InputError("only the searcher has its analyses at each word: leave out --trees-at")
    readings = _measured(reader, texts, None if language_model == NO_MODEL else language_model, samples, seed)
    items, by_tree = [one.rows for one in readings], []
    if reader and (nodes or trees):
        for item in tracked(readings, "Finding trees"):
            analyses = understood(reader, item, at_each_word=trees_at == "word")
            if trees:
                by_tree.append(list(tree_rows(item, analyses)))
            if nodes:
                add_node_counts(item, analyses)
    if mark:
        for rows, (_, regions) in zip(items, shown, strict=True):
            numbers = [number for number, region in enumerate(regions, 1) for _ in words_of(region, known)]
            rows[:] = [{"region": number} | row for number, row in zip(numbers, rows, strict=True)]
    usual = columns_of(reader) if reader else BARE_COLUMNS
    items, signed = list(map(by_region, items)) if by == "region" else items, signature(reader)
    table = _beside(sheet, items, usual, "the cell is empty", signed)
    if target:
        tables.write_table(target, table)
    if tree_file:
        tables.write_table(tree_file, _beside(sheet, by_tree, ("tree",), "it has no tree", signed))
    return table


def _measured(
    reader: Reader | None, texts: list[str], language_model: str | None, samples: int, seed: int
) -> list[ItemReading]:
    if reader:
        readings = read_items(reader, texts, samples, seed, language_model)
        _warn_of_another_language(reader, [one.rows for one in readings])
        return readings
    items: list[Rows] = [
        [
            dict(zip(BARE_COLUMNS, (at, word, None, ""), strict=True))
            for at, word in enumerate(words_of(text), 1)
        ]
        for text in texts
    ]
    add_surprisal(items, texts, language_model or GPT2)
    return [ItemReading(rows, []) for rows in items]


def _warn_of_another_language(reader: Reader, items: list[Rows]) -> None:
    strange = [
        rows for rows in items if len(rows) > 2 and 2 * sum(row["unknown"] for row in rows) > len(rows)
    ]
    if strange and reader.vocabulary.is_open:
        warn(
            f"the reader lacks most of the words in {len(strange):,} of the {len(items):,} texts, such as "
            f"{' '.join(row['word'] for row in strange[0])[:SHOWN]!r}. It knows only one language. "
            "For another, give --only surprisal --language-model NAME, or --grammar"
        )


def _beside(
    sheet: Sheet, items: list[Rows], usual: tuple[str, ...], lack: str, signed: dict[str, str]
) -> Rows:
    """The items' rows, each after the user's own columns. One with none gets a row that notes its `lack`."""
    ours = next((tuple(rows[0]) for rows in items if rows), usual)
    has_several = len(sheet.chosen) > 1
    renamed = kept_apart(list(sheet.rows[0]), (*ours, "note", *signed, *[WHICH_COLUMN] * has_several))
    table, pending = [], iter(items)
    for row, line in zip(sheet.rows, sheet.lines, strict=True):
        cut = {name: f"{row[name][:SHOWN]}… (line {line})" for name in sheet.chosen if len(row[name]) > LONG}
        theirs = {renamed[name]: value for name, value in (row | cut).items()}
        for name in sheet.chosen:
            rows = next(pending) or [dict.fromkeys(ours) | {"note": lack}]
            table += [theirs | ({WHICH_COLUMN: name} if has_several else {}) | own | signed for own in rows]
    return table
