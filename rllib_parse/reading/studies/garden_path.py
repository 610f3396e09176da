"""Does the reader slow down where people do, on the classic garden paths of the SAP benchmark?"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.regions import unmarked
from rllib_parse.data.sheets import numbers_in, read_sheet
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import bare_category
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.evaluation.sentences import input_files
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.protocol import Reader, signature
from rllib_parse.reading.rows import ItemReading, read_items
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, json_text
from rllib_parse.utils.outputs import output_files, saving, write_output

CONSTRUCTIONS = {"NPS": "NP/S", "NPZ": "NP/Z", "MVRR": "MV/RR"}
VERSIONS = {"ambiguous": "disambPositionAmb", "unambiguous": "disambPositionUnamb"}
OFFSETS = (-2, -1, 0, 1, 2)  # From the disambiguating word. The first two can spill over into the regions.
REGIONS = (0, 1, 2)
# By the name in the results: the column of `read`'s rows. A reader may lack the last two.
MEASURES = {
    "log steps": "log_steps",
    "steps": "steps",
    "belief update": "belief_update",
    "lm surprisal": "lm_surprisal",
}
FILES = ("garden_path.json", "garden_path_items.csv", "garden_path.png")
FINITE = ("VBD", "VBZ", "VBP", "MD")


class Pair(NamedTuple):
    item: int
    construction: str
    effects: dict[str, dict[int, float]]  # By column and offset: the ambiguous version's, less the other's.
    is_main_verb: dict[str, float]  # By version.
    gave_up: bool

    @property
    def failed(self) -> bool:
        return self.gave_up or not all(self.is_main_verb.values())


def garden_path(
    run: StrPath | None = None,
    *,
    out: StrPath | None = None,
    human: StrPath | None = None,
    items: StrPath | None = None,
    encoding: str | None = None,
    region_mark: str | None = None,
) -> dict[str, Any]:
    """The `effects`, their `totals`, the `outcomes` and, with `human` effects by item, the `correlations`.

    `items` is a table of other pairs, with the benchmark's columns.
    """
    targets = output_files(out, FILES, input_files(items, human, run=run))
    human_effects = _human_effects(human, encoding) if human else None
    pairs = read_pairs(reader := open_reader(run), items, encoding, region_mark)
    results: dict[str, Any] = {"effects": [], "totals": [], "outcomes": []}
    measures = {measure: column for measure, column in MEASURES.items() if column in pairs[0].effects}
    for name in sorted({pair.construction for pair in pairs}, key=[*CONSTRUCTIONS.values()].index):
        own = [pair for pair in pairs if pair.construction == name]
        for measure, column in measures.items():
            totals = [sum(pair.effects[column][region] for region in REGIONS) for pair in own]
            labels: dict[str, Any] = {"construction": name, "measure": measure}
            figures = dict(zip(("effect", "low", "high"), mean_interval(totals), strict=True))
            results["totals"].append(labels | figures | {"above_zero": float(np.mean(np.array(totals) > 0))})
        for kind, chosen in (("all", own), ("not failed", [pair for pair in own if not pair.failed])):
            for region in REGIONS:
                interval = mean_interval([pair.effects["steps"][region] for pair in chosen])
                labels = {"construction": name, "items": kind, "pairs": len(chosen), "region": region}
                results["effects"].append(labels | dict(zip(("steps", "low", "high"), interval, strict=True)))
        shares = {
            f"main_verb_{one}": float(np.mean([pair.is_main_verb[one] for pair in own])) for one in VERSIONS
        }
        counts = {"gave_up": sum(pair.gave_up for pair in own), "failed": sum(pair.failed for pair in own)}
        results["outcomes"].append({"construction": name, "pairs": len(own), **shares, **counts})
    if human_effects:
        results["correlations"] = _correlations(pairs, human_effects, "steps")
        for column in ("belief_update", "lm_surprisal"):
            if column in pairs[0].effects:
                results[f"correlations_of_{column}"] = _correlations(pairs, human_effects, column)
    results |= signature(reader)
    if targets:
        summary, table, picture = targets
        write_output(summary, json_text(results))
        by_item = [
            {
                "item": pair.item,
                "construction": pair.construction,
                "region": region,
                **{column: round(by_offset[region], 4) for column, by_offset in pair.effects.items()},
                "failed": int(pair.failed),
                **signature(reader),
            }
            for pair in pairs
            for region in REGIONS
        ]
        tables.write_table(table, by_item)
        _draw(results["effects"], picture)
    return results


def read_pairs(
    reader: Reader, items: StrPath | None = None, encoding: str | None = None, region_mark: str | None = None
) -> list[Pair]:
    path = items or fetch_corpus("sap") / "items_ClassicGP.csv"
    sheet = read_sheet(path, [*VERSIONS, *VERSIONS.values(), "item", "condition"], encoding)
    for column in sheet.chosen[:2]:
        for row, text in zip(
            sheet.rows, unmarked([row[column] for row in sheet.rows], region_mark), strict=True
        ):
            row[column] = text
    *_, numbers = places = [numbers_in(sheet, name, path) for name in sheet.chosen[2:5]]
    names = [row[sheet.chosen[-1]].partition("_")[0].replace("/", "").strip().upper() for row in sheet.rows]
    for row, line, name, *own in zip(sheet.rows, sheet.lines, names, *places[:2], strict=True):
        if name not in CONSTRUCTIONS:
            raise InputError(f"{path}, line {line}: the condition must begin with {', '.join(CONSTRUCTIONS)}")
        if not all(
            2 < at <= len(row[column].split()) - 2 for at, column in zip(own, sheet.chosen, strict=False)
        ):
            raise InputError(f"{path}, line {line}: the disambiguating word needs two words on each side")
    readings = [
        read_items(reader, [row[column] for row in sheet.rows], language_model=reader.language_model)
        for column in sheet.chosen[:2]
    ]
    columns = ["steps", *["belief_update"] * reader.has_beam, *["lm_surprisal"] * bool(reader.language_model)]
    pairs = []
    for number, (item, name) in enumerate(zip(numbers, names, strict=True)):
        versions = [(own[number], int(at[number]) - 1) for own, at in zip(readings, places, strict=False)]
        if notes := [row["note"] for reading, _ in versions for row in reading.rows if row["steps"] is None]:
            raise InputError(f"{path}, line {sheet.lines[number]}: {notes[0]}")
        ambiguous, plain = ({k: own.rows[at + k] for k in OFFSETS} for own, at in versions)
        effects = {
            column: {k: ambiguous[k][column] - plain[k][column] for k in OFFSETS} for column in columns
        }
        effects["log_steps"] = {
            k: math.log1p(ambiguous[k]["steps"]) - math.log1p(plain[k]["steps"]) for k in OFFSETS
        }
        pairs.append(
            Pair(
                int(item),
                CONSTRUCTIONS[name],
                effects,
                {
                    key: _ends_as_main_verb(*one, name != "NPS")
                    for key, one in zip(VERSIONS, versions, strict=True)
                },
                any(word["gave_up"] for reading, _ in versions for word in reading.rows),
            )
        )
    return pairs


def _ends_as_main_verb(item: ItemReading, word: int, of_root: bool) -> bool:
    return any(
        reading.tree and is_main_verb(reading.tree, stimulus.owners.index(word), of_root)
        for stimulus, reading in item.sentences
        if word in stimulus.owners
    )


def is_main_verb(tree: Tree, token: int, of_root: bool) -> bool:
    """Whether the token is the finite verb of a VP after an NP in an S, which may have to be the root."""
    path: list[tuple[str, list[str]]] = []  # From the root down: each node's label, and its elder sisters'.
    node: Tree | str = tree
    sisters: list[str] = []
    while isinstance(node, Tree):
        path.append((bare_category(node.label), sisters))
        sisters = []
        for child in node.children:
            if token < (size := len(child.words()) if isinstance(child, Tree) else 1):
                break
            token -= size
            sisters.append(bare_category(child.label) if isinstance(child, Tree) else child)
        node = child
    if len(path) < 3 or (of_root and len(path) > 3):
        return False
    (clause, _), (phrase, before), (tag, _) = path[-3:]
    return (clause, phrase) == ("S", "VP") and "NP" in before and tag in FINITE


def _human_effects(path: StrPath, encoding: str | None) -> dict[tuple[int, str, int], float]:
    sheet = read_sheet(path, ["item", "ROI", "mean", "coef"], encoding)
    items, regions, means = (numbers_in(sheet, name, path) for name in sheet.chosen[:3])
    names = [CONSTRUCTIONS.get(row[sheet.chosen[3]].removeprefix("GPE_"), "") for row in sheet.rows]
    if not any(names):
        raise InputError(f"{path}: no coef is one of {', '.join(f'GPE_{name}' for name in CONSTRUCTIONS)}")
    return {
        (int(item), name, int(region)): mean
        for item, name, region, mean in zip(items, names, regions, means, strict=True)
    }


def _correlations(
    pairs: list[Pair], human: dict[tuple[int, str, int], float], column: str
) -> list[dict[str, Any]]:
    """Each region against itself, and the three together, since people's slowing lags its cause."""
    from scipy import stats

    rows = []
    for name in (*CONSTRUCTIONS.values(), "all"):
        for regions in (*((region,) for region in REGIONS), REGIONS):
            keys = {
                index: [(pair.item, pair.construction, region) for region in regions]
                for index, pair in enumerate(pairs)
                if name in (pair.construction, "all")
            }
            points = np.array(
                [
                    (
                        sum(pairs[index].effects[column][region] for region in regions),
                        sum(map(human.__getitem__, own)),
                    )
                    for index, own in keys.items()
                    if all(key in human for key in own)
                ]
            )
            found = [np.nan] * 3
            if len(points) > 3 and points.std(0).all():
                test = stats.pearsonr(*points.T)
                found = [float(value) for value in (test.statistic, *test.confidence_interval())]
            labels = {"construction": name, "region": "+".join(map(str, regions)), "pairs": len(points)}
            rows.append(labels | dict(zip(("r", "low", "high"), found, strict=True)))
    return rows


def _draw(effects: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    names = dict.fromkeys(row["construction"] for row in effects)
    [panels] = figure.subplots(1, len(names), sharey=True, squeeze=False)
    for axes, name in zip(panels, names, strict=True):
        for items, shift in (("all", -0.08), ("not failed", 0.08)):
            own = [row for row in effects if (row["construction"], row["items"]) == (name, items)]
            mean, low, high = (np.array([row[key] for row in own]) for key in ("steps", "low", "high"))
            label = f"{items} ({own[0]['pairs']})"
            axes.errorbar(np.array(REGIONS) + shift, mean, [mean - low, high - mean], fmt="o", label=label)
        axes.axhline(0, color="grey", linewidth=1)
        axes.set(title=name, xticks=REGIONS, xlim=(-0.4, 2.4))
        axes.legend(fontsize="small")
    figure.supxlabel("words after the disambiguating one", fontsize="medium")
    panels[0].set_ylabel("steps: ambiguous less unambiguous")
    with saving(path) as buffer:
        figure.savefig(buffer, format="png", dpi=120)
