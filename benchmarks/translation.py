"""Trains the agents of docs/translation.md, prints its tables and draws its plot.

python -m benchmarks.translation runs/translation

Existing runs are reused or resumed.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

import rllib_parse
from rllib_parse.core.metrics import summarise
from rllib_parse.core.run_files import RESULTS, SENTENCES
from rllib_parse.envs.translation.alignment import upcoming_verbs
from rllib_parse.envs.translation.baselines import SCHEDULES, Schedule, metrics_of_outputs, scheduled
from rllib_parse.envs.translation.packed import Source
from rllib_parse.envs.translation.scores import METRICS
from rllib_parse.envs.translation.task import TranslationTask
from rllib_parse.evaluation.intervals import Resampler, RunColumns
from rllib_parse.utils import tables
from rllib_parse.utils.types import Results

SEEDS = (1, 2, 3)
WEIGHTS = (0.25, 1, 4)  # The values of `final_weight`.
FORCED_SAMPLE = 300  # The number of sentences that `print_forcing` translates.
MEASURES = {
    "bleu": "BLEU",
    "average_lagging": "AL",
    "length_adaptive_lagging": "LAAL",
    "average_proportion": "AP",
}
WAITS = [f"wait-{k}" for k in range(1, 8)]
Run = Results  # A run's results, with its figures by sentence as `record`.


def trained_run(out: Path, seed: int, weight: float = 1, guesses: str = "both") -> Run:
    """Returns a run's results. It first trains the run if it is unfinished."""
    run = out / f"weight{weight}-{guesses}" / f"seed{seed}"
    if not (run / RESULTS).exists():
        flags = {"seed": seed, "final_weight": weight, "guesses": guesses, "validations": 0}
        rllib_parse.train("best", env="translation", corpus="multi30k", out=run, resume=run.exists(), **flags)
    return json.loads((run / RESULTS).read_text()) | {"record": json.loads((run / SENTENCES).read_text())[0]}


def played(runs: list[Run], baseline: str | None = None) -> list[RunColumns]:
    """Returns each run's figures by sentence: its agent's, or those of the named baseline."""
    records = [run["record"] for run in runs]
    if baseline:
        return [RunColumns(record["sentences"], record["baselines"][baseline]) for record in records]
    return [RunColumns(record["sentences"], record["agent"]) for record in records]


def row(name: str, policy: list[RunColumns], agent: list[RunColumns], resampler: Resampler) -> dict[str, str]:
    """Returns a policy's row, with the agent's lead over it on the same sentences."""
    returns = resampler.resampled(policy, "return")
    lead = (resampler.resampled(agent, "return") - returns).estimate()
    return {
        "Policy": name,
        "Return": "{:.3f} ({:.3f} to {:.3f})".format(*returns.estimate()),
        "The agent's lead": "" if policy is agent else "{:+.3f} ({:+.3f} to {:+.3f})".format(*lead),
        **{title: f"{resampler.resampled(policy, key).pooled[0]:.2f}" for key, title in MEASURES.items()},
    }


def print_tables(runs: list[Run], ablated: dict[str, list[Run]], task: TranslationTask) -> None:
    """Prints a table for all the test sentences, and one for those that have a late verb."""
    agent = played(runs)
    verbs = frozenset(task.grammar["lists"]["verbs"])
    tested = zip(agent[0].sentences, (task.examples[index] for index in task.indices("test")), strict=True)
    verb_final = [name for name, pair in tested if any(upcoming_verbs(pair.words, verbs))]
    others = {f"agent, guesses: {name}": played(ablated_runs) for name, ablated_runs in ablated.items()}
    for sentences, baselines in (
        (agent[0].sentences, ["batch", "monotone", *WAITS, "random", "oracle"]),
        (verb_final, ["batch", "monotone", *WAITS[:3], "oracle"]),
    ):
        policies = {"agent": agent, **others, **{name: played(runs, name) for name in baselines}}
        resampler = Resampler(sentences, METRICS)
        print(f"{len(sentences)} sentences")
        print(tables.markdown([row(name, policy, agent, resampler) for name, policy in policies.items()]))
    for count in METRICS.counts:
        print(count, [run[count] for run in runs])


def print_forcing(task: TranslationTask) -> None:
    """Compares two ways of never taking a word back: cutting a new translation, and forcing the decoder."""
    env = rllib_parse.make_packed(task.family.env_id, task=task, split="validation")
    models = task.parts
    targets = models.lists["targets"]
    rows = []
    number_of = {word: number for number, word in enumerate(targets)}

    def forced(source: Source, schedule: Schedule) -> list[tuple[str, ...]]:
        """Returns the output after each step, when the decoder must continue what has been emitted."""
        outputs: list[tuple[str, ...]] = [()]
        for read in range(1, len(source.words) + 1):
            emitted = outputs[-1]
            [continuation] = models.networks["translator"].translate(
                models.spelling([source.words[:read]]), [number_of[word] for word in emitted]
            )
            limit = schedule(read) if read < len(source.words) else None
            outputs.append((*emitted, *(targets[word] for word, _ in continuation))[:limit])
        return outputs[1:]

    sources = list(map(env.prepared, env.examples[:FORCED_SAMPLE]))
    for name in ("monotone", "wait-3"):
        for rule, outputs_of in (("cut", scheduled), ("forced", forced)):
            episodes = [metrics_of_outputs(source, outputs_of(source, SCHEDULES[name])) for source in sources]
            summary = summarise(episodes, METRICS)
            figures = {title: f"{summary[key]:.2f}" for key, title in MEASURES.items()}
            rows.append({"Policy": name, "Rule": rule, "Return": f"{summary['return']:.3f}", **figures})
    print(tables.markdown(rows))


def draw(by_weight: dict[float, list[Run]], path: Path) -> None:
    """Plots BLEU against average lagging, for the agent and the baselines."""
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    baselines = by_weight[1][0]["baselines"]
    curves = {
        "the oracle, by weight": {
            weight: [runs[0]["baselines"]["oracle"]] for weight, runs in by_weight.items()
        },
        "the agent, by weight": by_weight,
        "wait-k, by k": {name[-1]: [baselines[name]] for name in WAITS},
        "monotone": {"": [baselines["monotone"]]},
    }
    for label, points in curves.items():
        coordinates = [
            [fmean(run[key] for run in runs) for key in ("average_lagging", "bleu")]
            for runs in points.values()
        ]
        axes.plot(*zip(*coordinates, strict=True), "o-", label=label)
        for name, point in zip(points, coordinates, strict=True):
            axes.annotate(str(name), point, (5, -10), textcoords="offset points", fontsize="small")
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
            weight: [trained_run(folder, seed, weight) for seed in (SEEDS if weight == 1 else SEEDS[:1])]
            for weight in WEIGHTS
        }
        ablations = {
            name: [trained_run(folder, seed, guesses=name) for seed in SEEDS]
            for name in ("none", "next-word", "verb")
        }
    multi30k = rllib_parse.load_task("multi30k", env="translation")
    print_tables(weighted[1], ablations, multi30k)
    print_forcing(multi30k)
    draw(weighted, folder / "translation.png")
