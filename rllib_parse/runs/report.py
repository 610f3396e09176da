"""The `report` function: the paper's Tables 2 and 3 and Figure 4, for any runs.

It finds saved runs, plays them again, and groups those that repeat one experiment. Its tables add regret,
intervals and the baselines to the paper's columns.
"""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.evaluation.intervals import mean_and_error, mean_over_runs
from rllib_parse.evaluation.records import sentence_digests
from rllib_parse.nn.policy import load_policy
from rllib_parse.utils import tables
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, naming, output_folder, reading
from rllib_parse.utils.outputs import saving, write_output
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.types import Results, Settings

# Runs that differ in nothing but these are repeats of one experiment.
INCIDENTAL_OPTIONS = {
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
    "validation_sample",
}
MEASURES = ("return", "steps", "regret")
# The paper's words for the measures that it has, and for the attributes of `MeasuredRun` that hold them.
MEASURE_TITLES = {"return": "reward", "steps": "steps"}
PHASE_TITLES = {"training": "Train", "greedy_train": "Greedy train", "test": "Test"}
Q_LEARNERS = ("dqn", "tabular")
FIGURE = "figure4.png"
CURVE_POINTS = 60  # The figure averages the training episodes in this many bins.
LEGEND = (
    "Means, with standard errors in brackets, both averaged over the runs. Train is every training episode, "
    "exploration included. The interval is 95%, over runs and sentences."
)

EpisodeColumns = dict[str, np.ndarray]  # By measure, its value in each episode that has one.


@dataclass
class MeasuredRun:
    """What the report needs of one run."""

    options: Settings
    task_name: str
    agent: str
    metrics: Metrics
    training: EpisodeColumns  # Every training episode, with its exploration.
    greedy_train: EpisodeColumns  # The final policy on the training split.
    test: EpisodeColumns
    test_episodes: Sequence[dict[str, float]]  # All the metrics behind `test`.
    test_sentences: list[tuple[str, ...]]
    baselines: dict[str, Results]


@dataclass
class Group:
    """The repeats of one experiment, which share a row of a table."""

    label: str
    runs: list[MeasuredRun]


def report(runs: StrPath | Iterable[StrPath], out: StrPath = "report") -> list[Results]:
    """Writes the paper's tables and figure for any finished runs, with regret, intervals and the baselines.

    Each run's policy is played again, greedily, on its training and test splits. Runs that differ only in
    their seeds, folds or resources are averaged in one row.

    Args:
        runs: A run, or a folder with runs under it, or several of those.
        out: The folder for report.md, report.tex, report.csv and figure4.png.

    Returns:
        The rows of report.csv: for each `task`, one for each `agent` and each baseline. An agent's row has
        the mean return, steps and regret of `training`, `greedy_train` and `test`, under keys such as
        `test_regret`, and their standard errors, as `test_regret_se`. The test figures also have 95%
        intervals, as `test_regret_low` and `test_regret_high`.

    Raises:
        InputError: If a path has no run, if no run has finished, if a run's files are damaged, or if `out`
            cannot be written.
    """
    folder = output_folder(out)
    paths = find_runs([runs] if isinstance(runs, str | Path) else runs)  # type: ignore[arg-type]
    groups_by_task = _group_runs(map(_measure_run, tracked(paths, "Measuring runs")))
    rows = []
    markdown = [f"# Results\n\n{LEGEND}\n"]
    latex = []
    for task_name, groups in groups_by_task.items():
        agent_rows = [_agent_row(group) for group in groups]
        baseline_rows = _baseline_rows(groups)
        rows += [{"task": task_name, **row} for row in agent_rows + baseline_rows]
        for title, table in _paper_tables(agent_rows, baseline_rows, groups[0].runs[0].metrics).items():
            caption = f"{title}: {task_name}"
            markdown.append(f"## {tables.markdown_text(caption)}\n\n{tables.markdown(table)}")
            latex.append(tables.latex(table, f"{caption}. {LEGEND}"))
    markdown.append(f"![Steps in each training episode]({FIGURE})\n")
    write_output(folder / "report.md", "\n".join(markdown))
    write_output(folder / "report.tex", "\n".join(latex))
    write_output(folder / "report.csv", tables.csv_text(rows))
    _draw_steps(groups_by_task, folder / FIGURE)
    return rows


def find_runs(paths: Iterable[StrPath]) -> list[Path]:
    """Returns the finished runs in or under these folders, once each, without the stages of a curriculum."""
    finished: dict[Path, Path] = {}  # By their resolved paths.
    for path in map(Path, paths):
        marked = {marker.parent for marker in path.rglob(MARKER)}
        stages = {run for run in marked if run.parent.name == STAGES and run.parent.parent in marked}
        runs = sorted(marked - stages)
        if not runs:
            raise InputError(f"{path}: no run was found in or under it")
        for run in runs:
            if (run / RESULTS).exists():
                finished.setdefault(run.resolve(), run)
            else:
                warn(f"{run}: left out, because its training has not finished")
    if not finished:
        raise InputError("none of the runs has finished")
    return list(finished.values())


def _measure_run(folder: Path) -> MeasuredRun:
    """Reads a run's training episodes and baselines, and plays its policy on the training and test splits."""
    check_run_format(folder)
    options = stored_options(folder)
    with naming(folder / CONFIG):
        family = family_named(options["env"])
    with reading(folder / RESULTS) as data:
        results = json.loads(data)
        baselines = results["baselines"]
        episode_count = results["training"]["episodes"]
    with reading(folder / EPISODES) as data:
        rows = list(csv.DictReader(data.decode().splitlines()))
        if len(rows) < episode_count or not data.endswith(b"\n"):
            raise InputError(
                f"it is cut short: the run had {episode_count:,} episodes, and it has {len(rows):,} rows"
            )
        training = _columns(rows, prefix="episode_")
    policy = load_policy(folder)
    train_env = policy.make_env(task=policy.task.sampled("train", None), split="train")
    test_env = policy.make_env(split="test")
    train_episodes = play_policy(policy, train_env)
    test_episodes = play_policy(policy, test_env)
    return MeasuredRun(
        options=options,
        task_name=policy.task.name,
        agent=policy.description,
        metrics=family.metrics,
        training=training,
        greedy_train=_columns(train_episodes),
        test=_columns(test_episodes),
        test_episodes=test_episodes,
        test_sentences=[policy.task.examples[index].words for index in test_env.examples],
        baselines=baselines,
    )


def _columns(episodes: Sequence[Mapping[str, object]], prefix: str = "") -> EpisodeColumns:
    """Returns each measure's values, from episodes' metrics or from the rows of a CSV file.

    A value that an episode lacks, such as the regret of a sentence with no parse, is left out.
    """
    columns = {}
    for name in (*MEASURES, "unfinished"):
        values = np.array([episode.get(prefix + name, "") for episode in episodes], object)
        numbers = values[values != ""].astype(float)
        columns[name] = numbers[~np.isnan(numbers)]
    return columns


def _group_runs(runs: Iterable[MeasuredRun]) -> dict[str, list[Group]]:
    """Groups the repeats of each experiment, by task.

    A group's label names the algorithm and the model, and any other options that tell it from its neighbours.
    """
    # By task and label, and then by the JSON of the options that are not incidental.
    repeats: dict[tuple[str, str], dict[str, list[MeasuredRun]]] = {}
    for run in runs:
        essential = {
            name: value
            for name, value in run.options.items()
            if name not in INCIDENTAL_OPTIONS and value is not None
        }
        label = f"{run.options['algo']} {run.agent}"
        by_options = repeats.setdefault((run.task_name, label), {})
        by_options.setdefault(json.dumps(essential, sort_keys=True), []).append(run)

    groups: dict[str, list[Group]] = {}
    for (task_name, label), by_options in sorted(repeats.items()):
        variants = [json.loads(options_json) for options_json in by_options]
        names = sorted({name for variant in variants for name in variant})
        differing = [
            name for name in names if any(variant.get(name) != variants[0].get(name) for variant in variants)
        ]
        for variant, members in zip(variants, by_options.values(), strict=True):
            detail = "".join(f", {name}={variant[name]}" for name in differing if name in variant)
            groups.setdefault(task_name, []).append(Group(label + detail, members))
    return groups


def _agent_row(group: Group) -> Results:
    """Returns a group's row of report.csv."""
    runs = group.runs
    metrics = runs[0].metrics
    row: Results = {
        "agent": group.label,
        "algo": runs[0].options["algo"],
        "runs": len(runs),
        "training_episodes": float(np.mean([len(run.training["steps"]) for run in runs])),
        "sentences": float(np.mean([len(run.test_sentences) for run in runs])),
    }
    for phase in PHASE_TITLES:
        for measure in MEASURES:
            mean, error = mean_and_error([getattr(run, phase)[measure] for run in runs])
            row[f"{phase}_{measure}"] = mean
            row[f"{phase}_{measure}_se"] = error
    digests = [sentence_digests(run.test_sentences) for run in runs]
    for measure in MEASURES:
        values = [np.array([episode.get(measure, np.nan) for episode in run.test_episodes]) for run in runs]
        _, low, high = mean_over_runs(values, digests)
        row[f"test_{measure}_low"] = max(low, 0) if measure == "regret" else low
        row[f"test_{measure}_high"] = high
    episodes = [episode for run in runs for episode in run.test_episodes]
    row |= {score.name: score.over(episodes) for score in metrics.scores}
    row["objective"] = metrics.objective
    row["unfinished"] = int(sum(run.test["unfinished"].sum() for run in runs))
    return row


def _baseline_rows(groups: list[Group]) -> list[Results]:
    """Returns each baseline's row of report.csv, averaged over the distinct test sets of the runs."""
    by_test_set = {tuple(run.test_sentences): run for group in groups for run in group.runs}
    runs = list(by_test_set.values())
    score_names = runs[0].metrics.score_names
    sentences = float(np.mean([len(run.test_sentences) for run in runs]))
    rows = []
    for name, figures in runs[0].baselines.items():
        row: Results = {"agent": name, "sentences": sentences}
        for measure in (*MEASURES, *score_names):
            if measure in figures:
                column = measure if measure in score_names else f"test_{measure}"
                row[column] = float(np.array([run.baselines[name][measure] for run in runs], float).mean())
        rows.append(row)
    return rows


def _paper_tables(
    agent_rows: list[Results], baseline_rows: list[Results], metrics: Metrics
) -> dict[str, tables.Table]:
    """Returns one task's Tables 2 and 3 by title, each with the baselines. One with no agent is left out."""
    rows_by_title = {
        "Table 2, Q-learning": [row for row in agent_rows if row["algo"] in Q_LEARNERS],
        "Table 3, actor-critic and others": [row for row in agent_rows if row["algo"] not in Q_LEARNERS],
    }
    paper_tables: dict[str, tables.Table] = {}
    for title, rows in rows_by_title.items():
        if rows:
            scores = [name for name in metrics.score_names if any(row.get(name) is not None for row in rows)]
            paper_tables[title] = [_formatted_row(row, scores) for row in rows + baseline_rows]
    return paper_tables


def _formatted_row(row: Results, score_names: list[str]) -> dict[str, object]:
    """Returns a row of report.csv as the paper's tables show it."""

    def mean_with_error(key: str) -> str:
        text = f"{row[key]:.2f}" if key in row else ""
        if f"{key}_se" in row:
            text += f" ({row[f'{key}_se']:.2f})"
        return text

    cells = {"Agent": row["agent"], "Runs": row.get("runs"), "Sentences": row["sentences"]}
    for measure, measure_title in MEASURE_TITLES.items():
        for phase, phase_title in PHASE_TITLES.items():
            cells[f"{phase_title} {measure_title}"] = mean_with_error(f"{phase}_{measure}")
    cells["Test regret"] = mean_with_error("test_regret")
    is_baseline = "algo" not in row
    cells["Interval"] = (
        "" if is_baseline else f"{row['test_regret_low']:.2f} to {row['test_regret_high']:.2f}"
    )
    for name in score_names:
        score = row.get(name)
        cells[name.upper()] = None if score is None or np.isnan(score) else round(score, 3)
    return cells


def _draw_steps(groups_by_task: dict[str, list[Group]], path: Path) -> None:
    """Saves the paper's Figure 4: episode length over training, with a plot for each task."""
    from matplotlib.figure import Figure

    legend_rows = max(map(len, groups_by_task.values()))
    figure = Figure(figsize=(7 * len(groups_by_task), 5 + 0.15 * legend_rows), layout="constrained")
    plots = figure.subplots(1, len(groups_by_task), squeeze=False)[0]
    for axes, (task_name, groups) in zip(plots, groups_by_task.items(), strict=True):
        for index, group in enumerate(groups):
            episode_count = min(len(run.training["steps"]) for run in group.runs)
            if not episode_count:
                continue
            steps = np.mean([run.training["steps"][:episode_count] for run in group.runs], 0)
            bins = np.array_split(np.arange(episode_count), min(episode_count, CURVE_POINTS))
            line_style = ("-", "--", ":")[index // 10 % 3]  # The colours repeat after ten lines.
            axes.plot(
                [episodes.mean() for episodes in bins],
                [steps[episodes].mean() for episodes in bins],
                line_style,
                label=group.label.replace("$", r"\$"),
            )
        if baselines := _baseline_rows(groups):
            best = baselines[0]
            axes.axhline(best["test_steps"], color="grey", linewidth=1, label=f"{best['agent']} (test)")
        axes.set(xlabel="training episode", ylabel="steps in an episode", ylim=(0, None))
        axes.set_title(task_name, parse_math=False)
        axes.legend(fontsize="x-small", loc="upper center", bbox_to_anchor=(0.5, -0.12))
    with saving(path) as buffer:
        figure.savefig(buffer, format="png", dpi=120)
