"""The garden-path study: whether a reader slows down where people do, on the SAP benchmark's items.

Each item is a pair: a temporarily ambiguous sentence, and its unambiguous control. An *effect* is a measure
in the ambiguous version less that in the control, at the same offset from the disambiguating word.
"""

import math
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheets import numeric_column, read_sheet
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import bare_category
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.protocol import Reader, version_entry
from rllib_parse.reading.rows import ItemReading, Row, read_items
from rllib_parse.reading.studies.reading_times import write_study
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath
from rllib_parse.utils.outputs import output_files, saving
from rllib_parse.utils.types import Results

CONSTRUCTIONS = {"NPS": "NP/S", "NPZ": "NP/Z", "MVRR": "MV/RR"}  # By the benchmark's code.
VERSIONS = ("ambiguous", "unambiguous")  # The benchmark's columns of texts.
POSITION_COLUMNS = ("disambPositionAmb", "disambPositionUnamb")  # Of each version's disambiguating word.
REGIONS = (0, 1, 2)  # The disambiguating word, and the two spillover words.
OFFSETS = (-2, -1, *REGIONS)  # The two words before can spill over into the regions.
# From a measure's name in the results to its column. A reader may lack the last two.
MEASURES = {
    "log steps": "log_steps",
    "steps": "steps",
    "belief update": "belief_update",
    "lm surprisal": "lm_surprisal",
}
FILES = ("garden_path.json", "garden_path_items.csv", "garden_path.png")
FINITE_TAGS = ("VBD", "VBZ", "VBP", "MD")

HumanEffects: TypeAlias = dict[tuple[int, str, int], float]  # By item, construction and region.


class PairStimuli(NamedTuple):
    """One row of the table of items. Its tuples follow `VERSIONS`."""

    item: int
    construction: str
    texts: tuple[str, ...]
    critical_words: tuple[int, ...]  # The index, from 0, of the disambiguating word.
    line: int


class Pair(NamedTuple):
    """What a reader made of one item's two versions."""

    item: int
    construction: str
    effects: dict[str, dict[int, float]]  # By column, and then by offset.
    is_main_verb: dict[str, bool]  # By version: whether the final tree has the right role for the word.
    gave_up: bool

    @property
    def failed(self) -> bool:
        """Whether the reader gave up on a word, or misparsed the disambiguating word, in either version."""
        return self.gave_up or not all(self.is_main_verb.values())


def garden_path(
    run: StrPath | None = None,
    *,
    out: StrPath | None = None,
    human: StrPath | None = None,
    items: StrPath | None = None,
    encoding: str | None = None,
    region_mark: str | None = None,
) -> Results:
    """Measures a reader's garden-path effects in the NP/S, NP/Z and MV/RR constructions.

    An effect is a measure in the ambiguous version of a pair less that in the unambiguous one. Region 0 is
    the disambiguating word, and regions 1 and 2 are the words after it.

    Args:
        run: The folder of a trained reader. By default, the standard reader.
        out: A folder to which to write `garden_path.json`, `garden_path_items.csv` and `garden_path.png`.
        human: A table of people's effects by item, with the columns `item`, `ROI`, `coef` and `mean`.
        items: A table of pairs to use in place of the SAP benchmark's, which are downloaded. Its columns are
            `item`, `condition`, `ambiguous`, `unambiguous`, and the disambiguating word's positions from 1 in
            `disambPositionAmb` and `disambPositionUnamb`. A condition begins with NPS, NPZ or MVRR.
        encoding: The encoding of `human` and `items`.
        region_mark: The sign that separates regions, as in `read`. The marks are removed.

    Returns:
        Tables by name, in which `low` and `high` are 95% intervals. `effects` has the mean effect on steps by
        construction and region. `totals` has each measure's effect, summed over the regions. `outcomes` says
        how often the reader ended with the right parse. With `human`, `correlations` has Pearson's r between
        people's effects and those on steps, and `correlations_of_belief_update` and
        `correlations_of_lm_surprisal` follow if the reader has those. A searcher adds its `reader_version`.

    Raises:
        InputError: If a table is malformed, a sentence is past the reader's limits, the run is not a reader,
            or an output would overwrite an input.
    """
    files = output_files(out, FILES, input_files(items, human, run=run))
    human_effects = _read_human_effects(human, encoding) if human else None
    reader = open_reader(run)
    pairs = read_pairs(reader, items, encoding, region_mark)
    results: Results = {"effects": [], "totals": [], "outcomes": []}
    for construction in CONSTRUCTIONS.values():
        if construction_pairs := [pair for pair in pairs if pair.construction == construction]:
            results["effects"] += _effect_rows(construction, construction_pairs)
            results["totals"] += _total_rows(construction, construction_pairs)
            results["outcomes"].append(_outcome_row(construction, construction_pairs))
    if human_effects:
        results["correlations"] = _correlation_rows(pairs, human_effects, "steps")
        for column in ("belief_update", "lm_surprisal"):
            if column in pairs[0].effects:
                results[f"correlations_of_{column}"] = _correlation_rows(pairs, human_effects, column)
    results |= version_entry(reader)
    if files:
        *study_files, plot_file = files
        write_study(study_files, results, _item_rows(reader, pairs))
        _plot_effects(results["effects"], plot_file)
    return results


def read_pairs(
    reader: Reader, items: StrPath | None = None, encoding: str | None = None, region_mark: str | None = None
) -> list[Pair]:
    """Has the reader read both versions of each item, by default of the SAP benchmark."""
    path = items or fetch_corpus("sap") / "items_ClassicGP.csv"
    stimuli = _read_stimuli(path, encoding, region_mark)
    readings_by_version = [
        read_items(reader, [pair.texts[version] for pair in stimuli], language_model=reader.language_model)
        for version in range(len(VERSIONS))
    ]
    pairs = []
    for pair_stimuli, *readings in zip(stimuli, *readings_by_version, strict=True):
        unread = [row for reading in readings for row in reading.rows if row["steps"] is None]
        if unread:
            raise InputError(f"{path}, line {pair_stimuli.line}: {unread[0]['note']}")
        pairs.append(_compare_versions(reader, pair_stimuli, readings))
    return pairs


def _read_stimuli(path: StrPath, encoding: str | None, region_mark: str | None) -> list[PairStimuli]:
    """Reads and checks a table with the benchmark's columns."""
    sheet = read_sheet(path, [*VERSIONS, *POSITION_COLUMNS, "item", "condition"], encoding)
    text_columns, position_columns = sheet.chosen[:2], sheet.chosen[2:4]
    item_column, condition_column = sheet.chosen[4:]
    texts = [unmarked([row[column] for row in sheet.rows], region_mark) for column in text_columns]
    positions = [numeric_column(sheet, column, path) for column in position_columns]
    items = numeric_column(sheet, item_column, path)
    stimuli = []
    for index, (row, line) in enumerate(zip(sheet.rows, sheet.lines, strict=True)):
        code = row[condition_column].partition("_")[0].replace("/", "").strip().upper()
        if code not in CONSTRUCTIONS:
            raise InputError(f"{path}, line {line}: the condition must begin with {', '.join(CONSTRUCTIONS)}")
        pair_texts = tuple(version[index] for version in texts)
        pair_positions = [version[index] for version in positions]
        for text, position in zip(pair_texts, pair_positions, strict=True):
            if not 2 < position <= len(text.split()) - 2:
                raise InputError(f"{path}, line {line}: the disambiguating word needs two words on each side")
        critical_words = tuple(int(position) - 1 for position in pair_positions)
        stimuli.append(PairStimuli(int(items[index]), CONSTRUCTIONS[code], pair_texts, critical_words, line))
    return stimuli


def _compare_versions(reader: Reader, stimuli: PairStimuli, readings: list[ItemReading]) -> Pair:
    """Computes an item's effects and outcome from the readings of its two versions."""
    columns = ["steps"]
    if reader.has_beam:
        columns.append("belief_update")
    if reader.language_model:
        columns.append("lm_surprisal")
    ambiguous, control = (
        {offset: reading.rows[word + offset] for offset in OFFSETS}
        for reading, word in zip(readings, stimuli.critical_words, strict=True)
    )
    effects = {
        column: {offset: ambiguous[offset][column] - control[offset][column] for offset in OFFSETS}
        for column in columns
    }
    effects["log_steps"] = {
        offset: math.log1p(ambiguous[offset]["steps"]) - math.log1p(control[offset]["steps"])
        for offset in OFFSETS
    }
    of_root = stimuli.construction != "NP/S"  # In NP/S, the disambiguating verb heads a complement clause.
    main_verbs = {
        version: _ends_as_main_verb(reading, word, of_root)
        for version, reading, word in zip(VERSIONS, readings, stimuli.critical_words, strict=True)
    }
    gave_up = any(row["gave_up"] for reading in readings for row in reading.rows)
    return Pair(stimuli.item, stimuli.construction, effects, main_verbs, gave_up)


def _ends_as_main_verb(item: ItemReading, word: int, of_root: bool) -> bool:
    """Returns whether the word's first token is a main verb in its sentence's final tree."""
    return any(
        reading.tree and is_main_verb(reading.tree, stimulus.owners.index(word), of_root)
        for stimulus, reading in item.sentences
        if word in stimulus.owners
    )


def is_main_verb(tree: Tree, token: int, of_root: bool) -> bool:
    """Returns whether the token is the finite verb of a VP that follows an NP in an S.

    With `of_root`, that S must be the root.
    """
    path: list[tuple[str, list[str]]] = []  # From the root down: each node's label, and its left sisters'.
    node: Tree | str = tree
    left_sisters: list[str] = []
    while isinstance(node, Tree):
        path.append((bare_category(node.label), left_sisters))
        left_sisters = []
        for child in node.children:
            length = len(child.words()) if isinstance(child, Tree) else 1
            if token < length:
                break
            token -= length
            left_sisters.append(bare_category(child.label) if isinstance(child, Tree) else child)
        node = child
    if len(path) < 3 or (of_root and len(path) > 3):
        return False
    (clause, _), (phrase, before_phrase), (tag, _) = path[-3:]
    return (clause, phrase) == ("S", "VP") and "NP" in before_phrase and tag in FINITE_TAGS


def _effect_rows(construction: str, pairs: list[Pair]) -> list[Results]:
    """Returns the mean effect on steps in each region, over all pairs and over those that did not fail."""
    subsets = {"all": pairs, "not failed": [pair for pair in pairs if not pair.failed]}
    rows = []
    for name, subset in subsets.items():
        for region in REGIONS:
            mean, low, high = mean_interval([pair.effects["steps"][region] for pair in subset])
            labels = {"construction": construction, "items": name, "pairs": len(subset), "region": region}
            rows.append({**labels, "steps": mean, "low": low, "high": high})
    return rows


def _total_rows(construction: str, pairs: list[Pair]) -> list[Results]:
    """Returns each measure's mean effect summed over the regions, and the share of pairs above zero."""
    rows = []
    for measure, column in MEASURES.items():
        if column in pairs[0].effects:
            totals = [sum(pair.effects[column][region] for region in REGIONS) for pair in pairs]
            mean, low, high = mean_interval(totals)
            above_zero = float(np.mean(np.array(totals) > 0))
            labels = {"construction": construction, "measure": measure}
            rows.append({**labels, "effect": mean, "low": low, "high": high, "above_zero": above_zero})
    return rows


def _outcome_row(construction: str, pairs: list[Pair]) -> Results:
    row: Results = {"construction": construction, "pairs": len(pairs)}
    for version in VERSIONS:
        row[f"main_verb_{version}"] = float(np.mean([pair.is_main_verb[version] for pair in pairs]))
    row["gave_up"] = sum(pair.gave_up for pair in pairs)
    row["failed"] = sum(pair.failed for pair in pairs)
    return row


def _item_rows(reader: Reader, pairs: list[Pair]) -> list[Row]:
    """Returns the table of effects by item and region."""
    return [
        {
            "item": pair.item,
            "construction": pair.construction,
            "region": region,
            **{column: round(by_offset[region], 4) for column, by_offset in pair.effects.items()},
            "failed": int(pair.failed),
            **version_entry(reader),
        }
        for pair in pairs
        for region in REGIONS
    ]


def _read_human_effects(path: StrPath, encoding: str | None) -> HumanEffects:
    """Reads people's effects. The `coef` of a garden-path effect is `GPE_` and the construction's code."""
    sheet = read_sheet(path, ["item", "ROI", "mean", "coef"], encoding)
    items, regions, means = (numeric_column(sheet, name, path) for name in sheet.chosen[:3])
    constructions = [CONSTRUCTIONS.get(row[sheet.chosen[3]].removeprefix("GPE_"), "") for row in sheet.rows]
    if not any(constructions):
        raise InputError(f"{path}: no coef is one of {', '.join(f'GPE_{code}' for code in CONSTRUCTIONS)}")
    return {
        (int(item), construction, int(region)): mean
        for item, construction, region, mean in zip(items, constructions, regions, means, strict=True)
    }


def _correlation_rows(pairs: list[Pair], human: HumanEffects, column: str) -> list[Results]:
    """Correlates the reader's effects on `column` with people's, over items.

    It does so in each region, and for the sum of all three, since people's slowdown lags its cause.
    """
    region_sets = [*((region,) for region in REGIONS), REGIONS]
    rows = []
    for construction in (*CONSTRUCTIONS.values(), "all"):
        for regions in region_sets:
            points = []
            for pair in pairs:
                keys = [(pair.item, pair.construction, region) for region in regions]
                if construction in (pair.construction, "all") and all(key in human for key in keys):
                    reader_effect = sum(pair.effects[column][region] for region in regions)
                    points.append((reader_effect, sum(human[key] for key in keys)))
            labels = {"construction": construction, "region": "+".join(map(str, regions))}
            rows.append({**labels, "pairs": len(points), **_pearson(np.array(points))})
    return rows


def _pearson(points: np.ndarray) -> dict[str, float]:
    """Returns Pearson's r of [n, 2] points with its interval, or NaN if they are too few or do not vary."""
    from scipy import stats

    if len(points) <= 3 or not points.std(0).all():
        return {"r": np.nan, "low": np.nan, "high": np.nan}
    test = stats.pearsonr(*points.T)
    low, high = test.confidence_interval()
    return {"r": float(test.statistic), "low": float(low), "high": float(high)}


def _plot_effects(effects: list[Results], path: Path) -> None:
    """Draws the `effects` table as a PNG, with a panel for each construction."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    constructions = dict.fromkeys(row["construction"] for row in effects)
    [panels] = figure.subplots(1, len(constructions), sharey=True, squeeze=False)
    for axes, construction in zip(panels, constructions, strict=True):
        for subset, shift in (("all", -0.08), ("not failed", 0.08)):
            rows = [row for row in effects if (row["construction"], row["items"]) == (construction, subset)]
            mean, low, high = (np.array([row[key] for row in rows]) for key in ("steps", "low", "high"))
            label = f"{subset} ({rows[0]['pairs']})"
            axes.errorbar(np.array(REGIONS) + shift, mean, [mean - low, high - mean], fmt="o", label=label)
        axes.axhline(0, color="grey", linewidth=1)
        axes.set(title=construction, xticks=REGIONS, xlim=(-0.4, 2.4))
        axes.legend(fontsize="small")
    figure.supxlabel("words after the disambiguating one", fontsize="medium")
    panels[0].set_ylabel("steps: ambiguous less unambiguous")
    with saving(path) as buffer:
        figure.savefig(buffer, format="png", dpi=120)
