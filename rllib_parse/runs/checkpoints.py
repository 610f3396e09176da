"""Scores saved checkpoints: a single one for `compare`, or all those of a run for `checkpoints`."""

from pathlib import Path

from rllib_parse.core.run_files import (
    checkpoint_counters,
    checkpoints_in,
    resolve_checkpoint,
    run_containing,
    stored_options,
)
from rllib_parse.evaluation.result_files import Run, build_result, metrics_of, task_figures
from rllib_parse.nn.policy import load_policy
from rllib_parse.runs.loading import evaluate_saved
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, output_folder
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.tables import write_table
from rllib_parse.utils.types import Results

TABLE_FILE = "checkpoints.csv"
CURVE_FILE = "checkpoints.png"


def play_checkpoint(path: Path, split: str, trust_pickle: bool, encoder: str | None) -> Run:
    """Plays a checkpoint, and returns its results in the form that `read_finished_run` gives."""
    checkpoint = resolve_checkpoint(path)
    policy = load_policy(checkpoint, trust_pickle, encoder)
    figures = evaluate_saved(policy, checkpoint, split)
    figures["cues"] = policy.model_options.uses_cues
    if run := run_containing(checkpoint):
        options = stored_options(run)
    else:
        options = policy.training | policy.model_options.model_dump() | policy.episode_options.model_dump()
    training = checkpoint_counters(checkpoint) | {"seed": options.get("seed"), "fold": options.get("fold")}
    return {"figures": figures, "records": figures.records, "training": training, "options": options}


def checkpoints(
    run: StrPath,
    split: str = "validation",
    *,
    out: StrPath | None = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
) -> Results:
    """Scores every checkpoint of a run or a Tune trial.

    Args:
        run: The folder of the run or the trial.
        split: The sentences to play. Choose among checkpoints on `validation`, and never on `test`.
        out: A folder for checkpoints.csv and checkpoints.png. With none, nothing is written.
        trust_pickle: Whether to open checkpoints of RLlib's own, which are pickles and could run any code.
        encoder: The model's `module:Class`, if a checkpoint has only a name that it was registered under.

    Returns:
        The `objective`, the `split`, the name of the `best` checkpoint, and a row for each in `checkpoints`.
        A row has its `checkpoint`, its `training_steps`, the objective with its 95% interval from `low` to
        `high`, and the number of episodes `unfinished`. Of checkpoints that tie, the last is the best.

    Raises:
        InputError: If the folder has no checkpoints, if one cannot be read, or if `out` cannot be written.
    """
    folder = output_folder(out) if out else None
    paths = checkpoints_in(Path(run).expanduser())
    if not paths:
        raise InputError(f"{run}: no checkpoints are there. Give the folder of one run, or of one Tune trial")
    rows = []
    for path in tracked(paths, "Scoring checkpoints"):
        played = play_checkpoint(path, split, trust_pickle, encoder)
        result = build_result(path.name, [played])
        metrics = metrics_of(result)
        task, *other_tasks = result["tasks"].values()
        # A track that tests on several corpora has an interval for each, which `compare` gives.
        interval = {} if other_tasks else task_figures(task, metrics)
        rows.append(
            {
                "checkpoint": path.name,
                "training_steps": played["training"]["steps"],
                metrics.objective: played["figures"][metrics.objective],
                "low": interval.get("low"),
                "high": interval.get("high"),
                "unfinished": played["figures"]["unfinished"],
            }
        )
    objective = metrics.objective
    choose = max if metrics.higher_is_better else min
    measured = [row for row in rows if row[objective] is not None]
    best = choose(reversed(measured), key=lambda row: row[objective])["checkpoint"] if measured else None
    if folder:
        write_table(folder / TABLE_FILE, rows)
        _draw_curve(measured, objective, split, folder / CURVE_FILE)
    return {"objective": objective, "split": split, "best": best, "checkpoints": rows}


def _draw_curve(rows: list[Results], objective: str, split: str, path: Path) -> None:
    """Saves a plot of the objective against training steps, or if those are unknown, against the order."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    has_steps = all(row["training_steps"] is not None for row in rows)
    positions = [row["training_steps"] for row in rows] if has_steps else range(1, len(rows) + 1)
    axes.plot(positions, [row[objective] for row in rows], "o-", markersize=4)
    if all(row["low"] is not None for row in rows):
        axes.fill_between(positions, [row["low"] for row in rows], [row["high"] for row in rows], alpha=0.15)
    axes.set(xlabel="steps" if has_steps else "checkpoint", ylabel=f"{split} {objective}")
    with atomically(path) as scratch:
        figure.savefig(scratch, dpi=120)
