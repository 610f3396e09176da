"""Tests every trial of a finished sweep of tune_configs/learning-to-search.yaml, and prints the tables.

python -m benchmarks.learning_to_search runs/search
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rllib_parse.envs.dependency.family import DEPENDENCY
from rllib_parse.evaluation.intervals import Resampler, RunColumns
from rllib_parse.runs.checkpoints import play_checkpoint
from rllib_parse.runs.compare import paired_comparison
from rllib_parse.utils import tables

Cell = tuple[str, str, str]  # A reference, a roll-in and a roll-out.
ROLL_OUTS = ("reference", "mixture", "learned")
# The published UAS under each of `ROLL_OUTS`, as the slides print it, by reference and roll-in.
SLIDES = {
    ("optimal", "reference"): (87.2, 89.7, 88.2),
    ("optimal", "learned"): (90.7, 90.5, 86.9),
    ("suboptimal", "reference"): (83.3, 87.2, 81.6),
    ("suboptimal", "learned"): (87.1, 90.2, 86.8),
    ("bad", "reference"): (68.7, 65.4, 66.7),
    ("bad", "learned"): (75.8, 89.4, 87.5),
}
# Each choice that the slides recommend and its alternative, as a roll-in and a roll-out.
CONTRASTS = {
    "Learned roll-in, against the reference's": (("learned", "mixture"), ("reference", "mixture")),
    "Mixed roll-out, against the reference's": (("learned", "mixture"), ("learned", "reference")),
    "Mixed roll-out, against the learned one": (("learned", "mixture"), ("learned", "learned")),
}


def tested_runs(sweep: Path) -> dict[Cell, list[RunColumns]]:
    """Plays each trial's last checkpoint on the test split, and returns each cell's runs by seed."""
    with (sweep / "trials.csv").open(newline="") as file:
        trials = sorted(csv.DictReader(file), key=lambda trial: trial["seed"])
    runs = defaultdict(list)
    for trial in trials:
        if trial["status"] != "complete":
            raise SystemExit(f"trial {trial['trial']} of {sweep} is {trial['status']}")
        [record] = play_checkpoint(sweep / "tune" / trial["trial"], "test", False, None)["records"]
        cell = trial["reference"], trial["roll_in"], trial["roll_out"]
        runs[cell].append(RunColumns(record["sentences"], record["agent"]))
    return runs


def score_rows(runs: dict[Cell, list[RunColumns]]) -> Iterator[dict[str, str]]:
    """Yields a row for each reference and roll-in, with our UAS and then the slides' under each roll-out."""
    for (reference, roll_in), published in SLIDES.items():
        row = {"Reference": reference, "Roll-in": roll_in}
        for roll_out in ROLL_OUTS:
            cell_runs = runs[reference, roll_in, roll_out]
            resampled = Resampler(cell_runs[0].sentences, DEPENDENCY.metrics).resampled(cell_runs, "uas")
            row[f"Roll-out: {roll_out}"] = "{:.1f} ({:.1f} to {:.1f})".format(*resampled.estimate())
        yield row | {"The slides' three": "; ".join(map(str, published))}


def contrast_rows(runs: dict[Cell, list[RunColumns]]) -> Iterator[dict[str, str]]:
    """Yields a row for each of `CONTRASTS`, with its paired difference in UAS under each reference."""
    for name, choices in CONTRASTS.items():
        row = {"Choice": name}
        for reference in dict.fromkeys(reference for reference, _ in SLIDES):
            sides = (runs[reference, *choice] for choice in choices)
            comparison = paired_comparison(*sides, "uas", True, DEPENDENCY.metrics)
            row[reference.capitalize()] = "{difference:+.1f} ({low:+.1f} to {high:+.1f})".format(**comparison)
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path)
    runs = tested_runs(parser.parse_args().sweep)
    print(tables.markdown(list(score_rows(runs))))
    print(tables.markdown(list(contrast_rows(runs))))


if __name__ == "__main__":
    main()
