"""The paper's Tables 2 and 3 and Figure 4 for any runs, with regret, intervals and the baselines.

Finds saved runs, measures them, and groups those that differ only in their seeds.
"""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.core.metrics import Metrics
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import (
    CONFIG,
    EPISODES,
    MARKER,
    RESULTS,
    STAGES,
    check_run_format,
    stored_options,
)
from rllib_parse.core.summary import NO_SCORES
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.evaluation.intervals import mean_and_error, mean_over_runs
from rllib_parse.evaluation.records import digests_of
from rllib_parse.nn.policy import load_policy
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, naming, output_folder, reading
from rllib_parse.utils.outputs import saving, write_output
from rllib_parse.utils.progress import tracked

# Runs that differ in nothing but these are repeats of one experiment.
INCIDENTAL = {
    "seed",
    "split_seed",
    "fold",
    "corpus",
    "encoding",
    "address",
    "cpus",
    "wait_minutes",
    "threads",
    "checkpoint_seconds",
    "keep_checkpoints",
    "validations",
}
Episodes = dict[str, np.ndarray]  # By measure, its value in each episode.


@dataclass
class MeasuredRun:
    options: dict[str, Any]
    task_name: str
    agent: str
    training: Episodes  # Every training episode, with its exploration.
    greedy_train: Episodes
    test: Episodes
    test_sentences: list[tuple[str, ...]]
    baselines: dict[str, dict[str, Any]]
    metrics: Metrics = NO_SCORES
    test_episodes: Sequence[dict[str, float]] = ()


@dataclass
class Group:
    label: str
    runs: list[MeasuredRun]


def find_runs(paths: Iterable[StrPath]) -> list[Path]:
    """The finished runs in or under these folders."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        every = {marker.parent for marker in path.rglob(MARKER)}
        runs = sorted(run for run in every if not (run.parent.name == STAGES and run.parent.parent in every))
        if not runs:
            raise InputError(f"{path}: no run was found in or under it")
        for run in runs:
            if (run / RESULTS).exists():
                found.setdefault(run.resolve(), run)
            else:
                warn(f"{run}: left out, because its training has not finished")
    if not found:
        raise InputError("none of the runs has finished")
    return list(found.values())


def measure_run(folder: Path) -> MeasuredRun:
    check_run_format(folder)
    options = stored_options(folder)
    with naming(folder / CONFIG):
        family = family_named(options["env"])
    with reading(folder / RESULTS) as data:
        results = json.loads(data)
        baselines, episodes = results["baselines"], results["training"]["episodes"]
    with reading(folder / EPISODES) as data:
        rows = list(csv.DictReader(data.decode().splitlines()))
        if len(rows) < episodes or not data.endswith(b"\n"):
            raise InputError(
                f"it is cut short: the run had {episodes:,} episodes, and it has {len(rows):,} rows"
            )
        training = _columns(rows, "episode_")
    policy = load_policy(folder)
    train_env = policy.make_env(task=policy.task.sampled("train", None), split="train")
    test_env = policy.make_env(split="test")
    greedy_train, test = (play_policy(policy, env) for env in (train_env, test_env))
    sentences = [policy.task.examples[index].words for index in test_env.examples]
    return MeasuredRun(
        options,
        policy.task.name,
        policy.description,
        training,
        _columns(greedy_train),
        _columns(test),
        sentences,
        baselines,
        family.metrics,
        test,
    )


def _columns(episodes: list[dict[str, Any]], prefix: str = "") -> Episodes:
    """A measure that an episode lacks, such as regret where there is no parse, is left out."""
    columns = {}
    for name in ("return", "steps", "regret", "unfinished"):
        values = np.array([episode.get(prefix + name, "") for episode in episodes], object)
        numbers = values[values != ""].astype(float)
        columns[name] = numbers[~np.isnan(numbers)]
    return columns


def group_runs(runs: Iterable[MeasuredRun]) -> dict[str, list[Group]]:
    """By task. A label names the algorithm and the model, and any other option that tells groups apart."""
    repeats: dict[tuple[str, str], dict[str, list[MeasuredRun]]] = {}
    for run in runs:
        essential = json.dumps(
            {
                name: value
                for name, value in run.options.items()
                if name not in INCIDENTAL and value is not None
            },
            sort_keys=True,
        )
        repeats.setdefault((run.task_name, f"{run.options['algo']} {run.agent}"), {}).setdefault(
            essential, []
        ).append(run)
    groups: dict[str, list[Group]] = {}
    for (task_name, label), by_options in sorted(repeats.items()):
        settings = [json.loads(essential) for essential in by_options]
        names = sorted({name for one in settings for name in one})
        differing = [
            name for name in names if any(one.get(name) != settings[0].get(name) for one in settings)
        ]
        for own, members in zip(settings, by_options.values(), strict=True):
            detail = "".join(f", {name}={own[name]}" for name in differing if own.get(name) is not None)
            groups.setdefault(task_name, []).append(Group(label + detail, members))
    return groups


PHASES = {"training": "Train", "greedy_train": "Greedy train", "test": "Test"}
MEASURES = {"return": "reward", "steps": "steps"}
FIGURE = "figure4.png"
LEGEND = (
    "Means, with standard errors in brackets, both averaged over the runs. Train is every training episode, "
    "exploration included. The interval is 95%, over runs and sentences."
)


def report(runs: StrPath | Iterable[StrPath], out: StrPath = "report") -> list[dict[str, Any]]:
    """Writes report.md, report.tex, report.csv and figure4.png in `out`, and returns the CSV's rows."""
    folder, paths = output_folder(out), find_runs([runs] if isinstance(runs, str | Path) else runs)  # type: ignore[arg-type]
    groups = group_runs(map(measure_run, tracked(paths, "Measuring runs")))
    rows, markdown, latex = [], [f"# Results\n\n{LEGEND}\n"], []
    for task_name, own in groups.items():
        agents, baselines = [_agent_row(group) for group in own], _baseline_rows(own)
        rows += [{"task": task_name, **row} for row in agents + baselines]
        for title, is_q in (("Table 2, Q-learning", True), ("Table 3, actor-critic and others", False)):
            chosen = [row for row in agents if (row["algo"] in ("dqn", "tabular")) == is_q]
            if chosen:
                names = [
                    name
                    for name in own[0].runs[0].metrics.score_names
                    if any(row.get(name) is not None for row in chosen)
                ]
                table, caption = [_shown(row, names) for row in chosen + baselines], f"{title}: {task_name}"
                markdown.append(f"## {tables.markdown_text(caption)}\n\n{tables.markdown(table)}")
                latex.append(tables.latex(table, f"{caption}. {LEGEND}"))
    write_output(
        folder / "report.md", "\n".join([*markdown, f"![Steps in each training episode]({FIGURE})\n"])
    )
    write_output(folder / "report.tex", "\n".join(latex))
    write_output(folder / "report.csv", tables.csv_text(rows))
    _draw_steps(groups, folder / FIGURE)
    return rows


def _agent_row(group: Group) -> dict[str, Any]:
    runs = group.runs
    row: dict[str, Any] = {"agent": group.label, "algo": runs[0].options["algo"], "runs": len(runs)}
    row["training_episodes"] = float(np.mean([len(run.training["steps"]) for run in runs]))
    row["sentences"] = float(np.mean([len(run.test_sentences) for run in runs]))
    for phase in PHASES:
        for measure in (*MEASURES, "regret"):
            name = f"{phase}_{measure}"
            row[name], row[f"{name}_se"] = mean_and_error([getattr(run, phase)[measure] for run in runs])
    for measure in (*MEASURES, "regret"):
        values = [np.array([one.get(measure, np.nan) for one in run.test_episodes]) for run in runs]
        _, low, high = mean_over_runs(values, [digests_of(run.test_sentences) for run in runs])
        row[f"test_{measure}_low"], row[f"test_{measure}_high"] = (
            max(low, 0) if measure == "regret" else low,
            high,
        )
    episodes = [episode for run in runs for episode in run.test_episodes]
    row |= {score.name: score.over(episodes) for score in runs[0].metrics.scores}
    row["objective"] = runs[0].metrics.objective
    return row | {"unfinished": int(sum(run.test["unfinished"].sum() for run in runs))}


def _baseline_rows(groups: list[Group]) -> list[dict[str, Any]]:
    """Averaged over the distinct test sets of the runs."""
    runs = list({tuple(run.test_sentences): run for group in groups for run in group.runs}.values())
    rows, scores = [], runs[0].metrics.score_names
    for name in runs[0].baselines:
        means = {
            key: float(np.array([run.baselines[name][key] for run in runs], float).mean())
            for key in (*MEASURES, "regret", *scores)
            if key in runs[0].baselines[name]
        }
        sentences = float(np.mean([len(run.test_sentences) for run in runs]))
        rows.append(
            {
                "agent": name,
                "sentences": sentences,
                **{key if key in scores else f"test_{key}": mean for key, mean in means.items()},
            }
        )
    return rows


def _rounded(value: float | None) -> float | None:
    return None if value is None or np.isnan(value) else round(value, 3)


def _shown(row: dict[str, Any], accuracy_names: list[str]) -> dict[str, Any]:
    def cell(name: str) -> str:
        return (f"{row[name]:.2f}" if name in row else "") + (
            f" ({row[name + '_se']:.2f})" if name + "_se" in row else ""
        )

    shown = {"Agent": row["agent"], "Runs": row.get("runs"), "Sentences": row["sentences"]}
    shown |= {
        f"{title} {word}": cell(f"{phase}_{measure}")
        for measure, word in MEASURES.items()
        for phase, title in PHASES.items()
    }
    interval = f"{row['test_regret_low']:.2f} to {row['test_regret_high']:.2f}" if "algo" in row else ""
    return shown | {
        "Test regret": cell("test_regret"),
        "Interval": interval,
        **{name.upper(): _rounded(row.get(name)) for name in accuracy_names},
    }


def _draw_steps(groups: dict[str, list[Group]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(
        figsize=(7 * len(groups), 5 + 0.15 * max(map(len, groups.values()))), layout="constrained"
    )
    for axes, (task_name, own) in zip(
        figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True
    ):
        for index, group in enumerate(own):
            if count := min(len(run.training["steps"]) for run in group.runs):
                steps = np.mean([run.training["steps"][:count] for run in group.runs], 0)
                bins = np.array_split(np.arange(count), min(count, 60))
                points = [one.mean() for one in bins], [steps[one].mean() for one in bins]
                axes.plot(*points, ("-", "--", ":")[index // 10 % 3], label=group.label.replace("$", r"\$"))
        for best in _baseline_rows(own)[:1]:
            axes.axhline(best["test_steps"], color="grey", linewidth=1, label=f"{best['agent']} (test)")
        axes.set(xlabel="training episode", ylabel="steps in an episode", ylim=(0, None))
        axes.set_title(task_name, parse_math=False)
        axes.legend(fontsize="x-small", loc="upper center", bbox_to_anchor=(0.5, -0.12))
    with saving(path) as buffer:
        figure.savefig(buffer, format="png", dpi=120)
