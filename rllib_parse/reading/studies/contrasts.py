"""Does each measure find the harder sentence of a pair harder, where people do?"""

from collections import defaultdict
from typing import Any

from rllib_parse.data.regions import Shown, shown_texts
from rllib_parse.data.sheets import read_sheet
from rllib_parse.data.tokens import words_of
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.protocol import Reader, signature
from rllib_parse.reading.rows import read_items
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, write_output

MEASURES = ("belief_update", "syntactic_surprisal", "steps", "lm_surprisal")


def contrasts(
    run: StrPath | None = None,
    *,
    items: StrPath,
    out: StrPath | None = None,
    encoding: str | None = None,
    region_mark: str | None = None,
) -> dict[str, Any]:
    """By contrast, the number of pairs in which each measure is higher in the harder version.

    `items` has the columns `contrast`, `harder` and `easier`. Two marks enclose the words to compare.
    """
    targets = output_files(out, ["contrasts.json", "contrasts_pairs.csv"], input_files(items, run=run))
    sheet = read_sheet(items, ["contrast", "harder", "easier"], encoding)
    name, *versions = sheet.chosen
    written = [row[version] for row in sheet.rows for version in versions]
    texts, _ = shown_texts(written, region_mark)
    for place, (_, regions) in enumerate(texts):
        if len(regions) != 3 or not regions[1]:
            raise InputError(
                f"{items}, line {sheet.lines[place // 2]}: two marks must enclose the words to compare, with "
                "others on both sides, as in The dog | barked | loudly."
            )
    costs, pairs = _costs(reader := open_reader(run), texts), []
    by_contrast: dict[str, list[dict[str, float]]] = defaultdict(list)
    for row, line, harder, easier in zip(sheet.rows, sheet.lines, costs[::2], costs[1::2], strict=True):
        if unread := [one for one in (harder, easier) if isinstance(one, str)]:
            raise InputError(f"{items}, line {line}: {unread[0]}")
        effects = {measure: round(harder[measure] - easier[measure], 4) for measure in harder}
        by_contrast[row[name].strip()].append(effects)
        pairs.append(row | effects | signature(reader))
    results = {
        "pairs_as_in_people": [
            {"contrast": contrast, "pairs": len(own)}
            | {measure: sum(one[measure] > 0 for one in own) for measure in own[0]}
            for contrast, own in by_contrast.items()
        ],
        **signature(reader),
    }
    if targets:
        summary, table = targets
        write_output(summary, json_text(results))
        tables.write_table(table, pairs)
    return results


def _costs(reader: Reader, texts: list[Shown]) -> list[Any]:
    """By text: the sum of each measure over its middle region, or why that was not read."""
    readings = read_items(reader, [shown.text for shown in texts], language_model=reader.language_model)
    found: list[Any] = []
    for (rows, _), (_, regions) in zip(readings, texts, strict=True):
        before, size = (len(words_of(region, reader.vocabulary.word_numbers)) for region in regions[:2])
        middle = rows[before : before + size]
        had = [measure for measure in MEASURES if middle[0].get(measure) is not None]
        unread = [row["note"] for row in middle if row["steps"] is None]
        found.append(unread[0] if unread else {one: sum(row[one] for row in middle) for one in had})
    return found
