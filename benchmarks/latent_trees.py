"""Trains the rows of docs/latent.md, and prints their tables. Existing runs are reused or resumed.

python -m benchmarks.latent_trees runs/latent [CORPUS ...]
"""

import argparse
import csv
import json
from pathlib import Path
from statistics import fmean
from typing import get_args

import rllib_parse
from rllib_parse.core.run_files import METRICS, RESULTS
from rllib_parse.envs.latent.options import SUPERVISED_TREES, Trees
from rllib_parse.runs.curriculum import stage_folder
from rllib_parse.utils import tables
from rllib_parse.utils.types import Results

BASELINE = "left-to-right"
STRUCTURE = {"f1": "F1", "left_f1": "Left F1", "right_f1": "Right F1", "depth": "Depth"}


def trained_run(out: Path, corpus: str, trees: str, seed: int) -> Results:
    """Returns a run's results, with its folder as `run`. It first trains the run if it is unfinished."""
    run = out / corpus / trees / f"seed{seed}"
    flags = {}
    if corpus == "snli" and trees in SUPERVISED_TREES:
        flags["trees_from"] = trained_run(out, "sst", "supervised", seed=0)["run"]
    if not (run / RESULTS).exists():
        rllib_parse.train(
            "best", env="latent", corpus=corpus, trees=trees, seed=seed, out=run, resume=run.exists(), **flags
        )
    return json.loads((run / RESULTS).read_text()) | {"run": run}


def listops_row(out: Path, seed: int) -> Results:
    """Returns one seed's row of the ListOps table. Its seconds cover both stages of the curriculum."""
    final = trained_run(out, "listops", "latent", seed)
    first_stage = stage_folder(final["run"], 1)
    first = json.loads((first_stage / RESULTS).read_text())
    with (first_stage / METRICS).open() as file:
        passed = [row for row in csv.DictReader(file) if float(row["validation_accuracy"] or 0) >= 95]
    return {
        "Seed": seed,
        "Accuracy": f"{final['accuracy']:.2f}",
        "F1": f"{final['f1']:.3f}",
        "listops-long": f"{rllib_parse.evaluate(final['run'], corpus='listops-long')['accuracy']:.1f}",
        "Seconds to 95%": round(float(passed[0]["seconds"])) if passed else "later",
        "Seconds": round(first["training"]["seconds"] + final["training"]["seconds"]),
        "After the first stage": f"{first['accuracy']:.2f}",
    }


def text_row(out: Path, corpus: str, trees: str) -> Results:
    """Returns the row for one kind of tree, over three seeds, compared with left-to-right trees."""
    runs = [trained_run(out, corpus, trees, seed) for seed in range(3)]
    compared = rllib_parse.compare(out / corpus / trees, out / corpus / BASELINE)
    (paired,) = compared["tasks"].values()
    difference = "{difference:+.1f} ({low:+.1f} to {high:+.1f})".format(**paired)
    return {
        "Trees": trees,
        "Accuracy": "{mean:.1f} ({low:.1f} to {high:.1f})".format(**paired["a"]),
        "Over left to right": "" if trees == BASELINE else difference,
        **{
            title: f"{fmean(run[name] for run in runs):.2f}"
            for name, title in STRUCTURE.items()
            if runs[0][name] is not None
        },
        "Agreement": f"{compared['agreement']['within_a']:.2f}",
        "Seconds": round(fmean(run["training"]["seconds"] for run in runs)),
    }


def rows(out: Path, corpus: str) -> list[Results]:
    if corpus == "listops":
        return [listops_row(out, seed) for seed in range(1, 6)]
    return [text_row(out, corpus, trees) for trees in dict.fromkeys((BASELINE, *get_args(Trees)))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("corpora", nargs="*", default=["listops", "sst", "snli"])
    arguments = parser.parse_args()
    with rllib_parse.local_ray():
        for name in arguments.corpora:
            print(tables.markdown(rows(arguments.out, name)), flush=True)
