"""The contrasts study: whether each measure is higher in the sentence of a pair that people find harder."""

from collections import defaultdict

from rllib_parse.data.regions import shown_texts
from rllib_parse.data.sheets import read_sheet
from rllib_parse.data.tokens import words_of
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.protocol import Reader, version_entry
from rllib_parse.reading.rows import Row, read_items
from rllib_parse.reading.studies.reading_times import write_study
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import output_files
from rllib_parse.utils.types import Results

MEASURES = ("belief_update", "syntactic_surprisal", "steps", "lm_surprisal")


def contrasts(
    run: StrPath | None = None,
    *,
    items: StrPath,
    out: StrPath | None = None,
    encoding: str | None = None,
    region_mark: str | None = None,
) -> Results:
    """Counts the sentence pairs in which each measure is higher in the version that people find harder.

    Args:
        run: The folder of a trained reader. By default, the standard reader.
        items: A table with the columns `contrast`, `harder` and `easier`. In each sentence, two region marks
            enclose the critical words, as in `The dog | barked | loudly.` A measure is summed over them.
        out: A folder to which to write `contrasts.json`, and each pair's effects in `contrasts_pairs.csv`.
        encoding: The encoding of `items`.
        region_mark: The sign that separates regions, as in `read`.

    Returns:
        `pairs_as_in_people`, with a row for each contrast: its number of `pairs`, and the count for each of
        `belief_update`, `syntactic_surprisal`, `steps` and `lm_surprisal` that the reader has. A searcher
        adds its `reader_version`.

    Raises:
        InputError: If a column or a mark is missing, a sentence is past the reader's limits, the run is not
            a reader, or an output would overwrite an input.
    """
    files = output_files(out, ["contrasts.json", "contrasts_pairs.csv"], input_files(items, run=run))
    sheet = read_sheet(items, ["contrast", "harder", "easier"], encoding)
    contrast_column, *version_columns = sheet.chosen
    # Each pair's harder version, and then its easier one.
    shown, _ = shown_texts([row[column] for row in sheet.rows for column in version_columns], region_mark)
    for index, (_, regions) in enumerate(shown):
        if len(regions) != 3 or not regions[1]:
            raise InputError(
                f"{items}, line {sheet.lines[index // 2]}: two marks must enclose the words to compare, with "
                "others on both sides, as in The dog | barked | loudly."
            )

    reader = open_reader(run)
    readings = read_items(reader, [text for text, _ in shown], language_model=reader.language_model)
    costs = [
        _critical_costs(reader, reading.rows, regions, f"{items}, line {sheet.lines[index // 2]}")
        for index, (reading, (_, regions)) in enumerate(zip(readings, shown, strict=True))
    ]
    pair_rows = []
    effects_by_contrast: dict[str, list[dict[str, float]]] = defaultdict(list)
    for row, harder, easier in zip(sheet.rows, costs[::2], costs[1::2], strict=True):
        effects = {measure: round(harder[measure] - easier[measure], 4) for measure in harder}
        effects_by_contrast[row[contrast_column].strip()].append(effects)
        pair_rows.append(row | effects | version_entry(reader))

    summary = []
    for contrast, pairs in effects_by_contrast.items():
        counts = {measure: sum(effects[measure] > 0 for effects in pairs) for measure in pairs[0]}
        summary.append({"contrast": contrast, "pairs": len(pairs), **counts})
    results = {"pairs_as_in_people": summary, **version_entry(reader)}
    write_study(files, results, pair_rows)
    return results


def _critical_costs(reader: Reader, rows: list[Row], regions: list[str], location: str) -> dict[str, float]:
    """Sums each measure over a text's middle region. Raises `InputError` at `location` if it was not read."""
    known_words = reader.vocabulary.word_numbers
    first = len(words_of(regions[0], known_words))
    critical_rows = rows[first : first + len(words_of(regions[1], known_words))]
    for row in critical_rows:
        if row["steps"] is None:
            raise InputError(f"{location}: {row['note']}")
    measures = [measure for measure in MEASURES if critical_rows[0].get(measure) is not None]
    return {measure: sum(row[measure] for row in critical_rows) for measure in measures}
