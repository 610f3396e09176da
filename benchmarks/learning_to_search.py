"""Tests every cell of finished sweeps of tune_configs/learning-to-search.yaml, and prints the table.

python -m benchmarks.learning_to_search runs/search [MORE SWEEPS, OF OTHER SEEDS]
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

import rllib_parse
from rllib_parse.core.play import play
from rllib_parse.core.references import BASELINE_NAMES, reference_results
from rllib_parse.evaluation.intervals import ratio_resamples
from rllib_parse.utils import tables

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", type=Path, nargs="+")
    scores = defaultdict(list)  # By cell and run: the observed UAS, followed by its resamples.
    seconds = defaultdict(list)
    for sweep in parser.parse_args().sweeps:
        with (sweep / "trials.csv").open(newline="") as file:
            trials = list(csv.DictReader(file))
        for trial in trials:
            if trial["status"] != "complete":
                parser.error(f"trial {trial['trial']} of {sweep} is {trial['status']}")
            last_checkpoint = max((sweep / "tune" / trial["trial"]).glob("checkpoint_*"))
            policy = rllib_parse.load_policy(last_checkpoint)
            env = policy.make_env(split="test")
            episodes = play(env, policy.player)
            counts = (np.array([episode[name] for episode in episodes]) for name in ("right_heads", "tokens"))
            cell = trial["reference"], trial["roll_in"], trial["roll_out"]
            scores[cell].append(100 * ratio_resamples(*counts))
            seconds[cell].append(float(trial["seconds"]))

    references = reference_results(env)  # All the trials have the same test split.
    rows = []
    for (reference, roll_in), published in SLIDES.items():
        reference_uas = references[BASELINE_NAMES[reference]]["uas"]
        cells = {roll_out: np.array(scores[reference, roll_in, roll_out]) for roll_out in ROLL_OUTS}
        rows.append(
            {"Reference (its UAS)": f"{reference} ({reference_uas:.1f})", "Roll-in": roll_in}
            | {f"Roll-out: {name}": f"{runs[:, 0].mean():.1f}" for name, runs in cells.items()}
            | {f"Slides: {name}": f"{figure:.1f}" for name, figure in zip(ROLL_OUTS, published, strict=True)}
        )
    print(tables.markdown(rows))
    all_runs = [run for runs in scores.values() for run in runs]
    print(f"The widest 95% interval over sentences is ±{max(1.96 * run[1:].std() for run in all_runs):.1f}.")
    for cell, runs in sorted(scores.items()):
        print(*cell, *(f"{run[0]:.1f}" for run in runs), f"({np.mean(seconds[cell]):.0f} s)")


if __name__ == "__main__":
    main()
