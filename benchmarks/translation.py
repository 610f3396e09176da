"""Trains the agents of docs/translation.md, prints its tables and draws its plot.

python -m benchmarks.translation runs/translation

It goes on from what is trained.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

import rllib_parse
from rllib_parse.core.run_files import RESULTS, SENTENCES
from rllib_parse.core.summary import summarise
from rllib_parse.envs.translation.alignment import upcoming_verbs
from rllib_parse.envs.translation.baselines import SCHEDULES, metrics_of_outputs, scheduled
from rllib_parse.envs.translation.scores import METRICS
from rllib_parse.evaluation.intervals import Resampler, RunColumns
from rllib_parse.utils import tables

SEEDS, WEIGHTS, FORCED_SAMPLE = (1, 2, 3), (0.25, 1, 4), 300
MEASURES = {
    "bleu": "BLEU",
    "average_lagging": "AL",
    "length_adaptive_lagging": "LAAL",
    "average_proportion": "AP",
}
WAITS = [f"wait-{k}" for k in range(1, 8)]
Run = dict[str, Any]


def trained(out: Path, seed: int, weight: float = 1, guesses: str = "both") -> Run:
    run = out / f"weight{weight}-{guesses}" / f"seed{seed}"
    if not (run / RESULTS).exists():
        flags = {"seed": seed, "final_weight": weight, "guesses": guesses, "validations": 0}
        rllib_parse.train("best", env="translation", corpus="multi30k", out=run, resume=run.exists(), **flags)
    return json.loads((run / RESULTS).read_text()) | {"record": json.loads((run / SENTENCES).read_text())[0]}


def played(runs: list[Run], baseline: str | None = None) -> list[RunColumns]:
    records = [run["record"] for run in runs]
    return [
        RunColumns(one["sentences"], one["baselines"][baseline] if baseline else one["agent"])
        for one in records
    ]


def row(name: str, own: list[RunColumns], agent: list[RunColumns], resampler: Resampler) -> dict[str, str]:
    returns = resampler.resampled(own, "return")
    lead = (resampler.resampled(agent, "return") - returns).estimate()
    return {
        "Policy": name,
        "Return": "{:.3f} ({:.3f} to {:.3f})".format(*returns.estimate()),
        "The agent's lead": "" if own is agent else "{:+.3f} ({:+.3f} to {:+.3f})".format(*lead),
        **{title: f"{resampler.resampled(own, key).pooled[0]:.2f}" for key, title in MEASURES.items()},
    }


def print_tables(runs: list[Run], ablated: dict[str, list[Run]], task: Any) -> None:
    agent, verbs = played(runs), frozenset(task.grammar["lists"]["verbs"])
    tested = zip(agent[0].sentences, (task.examples[index] for index in task.indices("test")), strict=True)
    verb_final = [name for name, pair in tested if any(upcoming_verbs(pair.words, verbs))]
    others = {f"agent, guesses: {name}": played(own) for name, own in ablated.items()}
    for sentences, baselines in (
        (agent[0].sentences, ["batch", "monotone", *WAITS, "random", "oracle"]),
        (verb_final, ["batch", "monotone", *WAITS[:3], "oracle"]),
    ):
        policies = {"agent": agent, **others, **{name: played(runs, name) for name in baselines}}
        resampler = Resampler(sentences, METRICS)
        print(f"{len(sentences)} sentences")
        print(tables.markdown([row(name, own, agent, resampler) for name, own in policies.items()]))
    for count in METRICS.counts:
        print(count, [run[count] for run in runs])


def print_forcing(task: Any) -> None:
    """The two ways of never taking a word back: cutting a new translation, and forcing the decoder."""
    env, parts = rllib_parse.make_packed(task.family.env_id, task=task, split="validation"), task.parts
    targets, rows = parts.lists["targets"], []
    number_of = {word: number for number, word in enumerate(targets)}

    def forced(source: Any, allowance: Any) -> list[tuple[str, ...]]:
        outputs: list[tuple[str, ...]] = [()]
        for read in range(1, len(source.words) + 1):
            said = outputs[-1]
            [more] = parts.networks["translator"].translate(
                parts.spelling([source.words[:read]]), [number_of[one] for one in said]
            )
            limit = allowance(read) if read < len(source.words) else None
            outputs.append((*said, *(targets[word] for word, _ in more))[:limit])
        return outputs[1:]

    sources = list(map(env.prepared, env.examples[:FORCED_SAMPLE]))
    for name in ("monotone", "wait-3"):
        for rule, outputs_of in (("cut", scheduled), ("forced", forced)):
            found = summarise(
                [metrics_of_outputs(one, outputs_of(one, SCHEDULES[name])) for one in sources], METRICS
            )
            figures = {title: f"{found[key]:.2f}" for key, title in MEASURES.items()}
            rows.append({"Policy": name, "Rule": rule, "Return": f"{found['return']:.3f}", **figures})
    print(tables.markdown(rows))


def draw(by_weight: dict[float, list[Run]], path: Path) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes, baselines = figure.subplots(), by_weight[1][0]["baselines"]
    curves = {
        "the oracle, by weight": {
            weight: [runs[0]["baselines"]["oracle"]] for weight, runs in by_weight.items()
        },
        "the agent, by weight": by_weight,
        "wait-k, by k": {name[-1]: [baselines[name]] for name in WAITS},
        "monotone": {"": [baselines["monotone"]]},
    }
    for label, points in curves.items():
        places = [
            [fmean(one[key] for one in own) for key in ("average_lagging", "bleu")] for own in points.values()
        ]
        axes.plot(*zip(*places, strict=True), "o-", label=label)
        for name, place in zip(points, places, strict=True):
            axes.annotate(str(name), place, (5, -10), textcoords="offset points", fontsize="small")
    axes.axhline(baselines["batch"]["bleu"], color="grey", linestyle=":", label="batch")
    axes.set(xlabel="average lagging, in source words", ylabel="BLEU")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    folder = parser.parse_args().out
    with rllib_parse.local_ray():
        weighted = {
            weight: [trained(folder, seed, weight) for seed in (SEEDS if weight == 1 else SEEDS[:1])]
            for weight in WEIGHTS
        }
        without = {
            name: [trained(folder, seed, guesses=name) for seed in SEEDS]
            for name in ("none", "next-word", "verb")
        }
    multi30k = rllib_parse.load_task("multi30k", env="translation")
    print_tables(weighted[1], without, multi30k)
    print_forcing(multi30k)
    draw(weighted, folder / "translation.png")
