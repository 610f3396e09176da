"""Trains the rows of docs/agents.md on seeds 0 to 2, and prints their tables.

python -m benchmarks.ablations runs/ablations [TABLE ...]
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import rllib_parse
from rllib_parse.core.play import play
from rllib_parse.core.run_files import RESULTS
from rllib_parse.core.summary import summarise
from rllib_parse.corpora.treebank.scores import METRICS
from rllib_parse.evaluation.intervals import bootstrap_interval
from rllib_parse.training.config.files import read_config
from rllib_parse.training.runs.options import train_options
from rllib_parse.utils import tables

Row = tuple[str, dict[str, Any]]  # A named configuration, and its flags.
SEEDS = (0, 1, 2)
GROUPS = ("wanted", "lookahead", "known")
BRIEF = {"height": 5, "steps": 40_000}
TABLES: dict[str, list[Row]] = {
    "cues": [
        ("best", BRIEF),
        *(("best", BRIEF | {"without_cues": [group]}) for group in GROUPS),
        ("best", BRIEF | {"without_cues": list(GROUPS)}),
    ],
    "variations": [
        ("best", BRIEF | {"grammar_from": "train"}),
        ("best", BRIEF | {"first_child": "any"}),
        ("best", {"height": 5, "steps": 10_000, "lr": 0.001}),
        ("best", {"height": 5, "steps": 10_000, "lr": 0.001, "hidden_size": 512}),
        ("best", {"height": 5, "steps": 6000, "algo": "lols", "cost_loss": "softmax"}),
        ("fine-tuned", {}),
    ],
}


def command(row: Row) -> str:
    flags = [
        f"--{name.replace('_', '-')} {one}"
        for name, value in row[1].items()
        for one in (value if isinstance(value, list) else [value])
    ]
    return " ".join([row[0], *flags])


def measure(row: Row, out: Path) -> dict[str, Any]:
    """Trains what is not trained yet. The median, the percentile and F1 pool the seeds' episodes."""
    config, flags = row
    runs = [out / command(row).replace(" --", ",").replace(" ", "=") / f"seed{seed}" for seed in SEEDS]
    played, masc = [], []
    for seed, run in zip(SEEDS, runs, strict=True):
        if not (run / RESULTS).exists():
            rllib_parse.train(config, corpus="open", seed=seed, validations=0, out=run, resume=True, **flags)
        policy = rllib_parse.load_policy(run)
        env = policy.make_env(split="test")
        played.append(play(env, policy.player))
        masc += [
            one
            for one, index in zip(played[-1], env.examples, strict=True)
            if env.task.examples[index].source == "masc"
        ]
    results = [json.loads(path.read_text()) for run in runs for path in run.rglob(RESULTS)]
    options, pooled = (
        train_options(read_config(config, flags) | flags),
        summarise([e for own in played for e in own], METRICS),
    )
    algorithms = {options.algo, *(stage.get("algo") for stage in options.curriculum)}
    regrets = [np.array([one["regret"] for one in own]) for own in played]
    low, high = bootstrap_interval([own[~np.isnan(own)] for own in regrets], same_sentences=True)
    return pooled | {
        "row": row,
        "taught": bool(algorithms & {"lols", "dagger"}),
        "grammar_from": options.grammar_from,
        "interval": (low, high),
        "masc_f1": summarise(masc, METRICS)["f1"],
        "seconds": sum(one["training"]["seconds"] for one in results) / len(SEEDS),
    }


def shown(found: dict[str, Any]) -> dict[str, Any]:
    sentences, parsed = found["episodes"] // len(SEEDS), (found["episodes"] - found["no_parse"]) // len(SEEDS)
    return {
        "Command": command(found["row"]),
        "Taught": "yes" if found["taught"] else "no",
        "Grammar": found["grammar_from"],
        "Sentences": sentences if parsed == sentences else f"{parsed} of {sentences}",
        "Regret": "{:.2f} ({:.2f} to {:.2f})".format(found["regret"], *found["interval"]),
        "Median": f"{found['regret_median']:.2f}",
        "95th": f"{found['regret_p95']:.2f}",
        "F1": f"{found['f1']:.2f}",
        "masc F1": found["masc_f1"] and f"{found['masc_f1']:.2f}",
        "Seconds": round(found["seconds"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("tables", nargs="*", help=f"By default {', '.join(TABLES)}.")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"unknown table {unknown.pop()!r}")
    with rllib_parse.local_ray():
        for name in arguments.tables or TABLES:
            measured = [measure(row, arguments.out) for row in TABLES[name]]
            print(tables.markdown(list(map(shown, measured))), flush=True)
