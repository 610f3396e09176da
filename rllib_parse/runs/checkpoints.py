"""Scores saved checkpoints: one, in the form of a finished run's results, or all of a run's."""

from pathlib import Path
from typing import Any

from rllib_parse.core.run_files import checkpoint_at, checkpoints_in, counters_of, run_around, stored_options
from rllib_parse.evaluation.result_files import Run, metrics_of, result_of, task_figures
from rllib_parse.nn.policy import load_policy
from rllib_parse.runs.loading import evaluate_saved
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, output_folder
from rllib_parse.utils.progress import tracked
from rllib_parse.utils.tables import write_table

TABLE, CURVE = "checkpoints.csv", "checkpoints.png"


def played_checkpoint(path: Path, split: str, trust_pickle: bool, encoder: str | None) -> Run:
    """Plays a checkpoint, and returns what `stored_run` does for a finished run."""
    checkpoint = checkpoint_at(path)
    policy = load_policy(checkpoint, trust_pickle, encoder)
    figures = evaluate_saved(policy, checkpoint, split)
    figures["cues"] = policy.model_options.uses_cues
    if run := run_around(checkpoint):
        options = stored_options(run)
    else:
        options = policy.training | policy.model_options.model_dump() | policy.episode_options.model_dump()
    training = counters_of(checkpoint) | {"seed": options.get("seed"), "fold": options.get("fold")}
    return {"figures": figures, "records": figures.records, "training": training, "options": options}


def checkpoints(
    run: StrPath,
    split: str = "validation",
    *,
    out: StrPath | None = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
) -> dict[str, Any]:
    """Scores every checkpoint of a run or a Tune trial.

    Args:
        run: The folder of the run or the trial.
        split: The sentences to play. Choose among checkpoints on `validation`, and never on `test`.
        out: A folder for the table and the curve.
        trust_pickle: Whether to open checkpoints of RLlib's own, which are pickles.
        encoder: The model's `module:Class`, if a checkpoint has only a name that it was registered under.

    Returns:
        The `objective`, the `split`, the name of the `best` checkpoint, and a row for each in `checkpoints`.
        A row has its `checkpoint`, its `training_steps`, and the objective with its 95% interval.
    """
    folder = output_folder(out) if out else None
    if not (paths := checkpoints_in(Path(run).expanduser())):
        raise InputError(f"{run}: no checkpoints are there. Give the folder of one run, or of one Tune trial")
    rows = []
    for path in tracked(paths, "Scoring checkpoints"):
        played = played_checkpoint(path, split, trust_pickle, encoder)
        result = result_of(path.name, [played])
        metrics, (task, *other_tasks) = metrics_of(result), result["tasks"].values()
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
    objective, choose = metrics.objective, max if metrics.higher_is_better else min
    measured = [row for row in rows if row[objective] is not None]
    best = choose(reversed(measured), key=lambda row: row[objective])["checkpoint"] if measured else None
    if folder:
        write_table(folder / TABLE, rows)
        _draw(measured, objective, split, folder / CURVE)
    return {"objective": objective, "split": split, "best": best, "checkpoints": rows}


def _draw(rows: list[dict[str, Any]], objective: str, split: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, has_steps = figure.subplots(), all(row["training_steps"] is not None for row in rows)
    places = [row["training_steps"] for row in rows] if has_steps else range(1, len(rows) + 1)
    axes.plot(places, [row[objective] for row in rows], "o-", markersize=4)
    if all(row["low"] is not None for row in rows):
        axes.fill_between(places, [row["low"] for row in rows], [row["high"] for row in rows], alpha=0.15)
    axes.set(xlabel="steps" if has_steps else "checkpoint", ylabel=f"{split} {objective}")
    with atomically(path) as scratch:
        figure.savefig(scratch, dpi=120)
