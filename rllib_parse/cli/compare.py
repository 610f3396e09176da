from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Json, StoredEncoder, TrustPickle
from rllib_parse.cli.output import print_json, print_table, print_text, stdout_to_stderr

HEADER = ["95% from", "to", "interquartile mean", "runs", "training steps", "trained with"]


def compare(
    agent: Annotated[
        str,
        typer.Argument(
            help="A run, a checkpoint, a folder of repeated runs, a result file or a leaderboard row."
        ),
    ],
    others: Annotated[list[str], typer.Argument(help="More of those, or baselines, such as planner.")],
    measure: Annotated[str | None, typer.Option(help="By default, the track's or the family's own.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the figures and the curves.")] = Path("compare"),
    trust_pickle: TrustPickle = False,
    encoder: StoredEncoder = None,
    as_json: Json = False,
) -> None:
    """Give the paired difference between an agent and each of the others, and draw their curves.

    Example: rllib-parse compare runs/mine paper-best planner
    """
    from rllib_parse.runs.compare import compare as measured

    with stdout_to_stderr():
        results = measured(
            agent, *others, measure=measure, out=out, trust_pickle=trust_pickle, encoder=encoder
        )
    if as_json:
        print_json(results)
        return
    for other, tasks in results["against"].items():
        for name, task in tasks.items():
            labels = {"a": results["name"], "b": other}
            rows = [[label, *_cells(task[side])] for side, label in labels.items()]
            rows.append(["difference", task["difference"], task["low"], task["high"]])
            print_table(f"{name}: {task['sentences']:,} sentences", ["", results["measure"], *HEADER], rows)
            if results["higher_is_better"] is not None:
                finding = (
                    f"{labels[task['better']]} is better" if task["better"] else "No difference is shown"
                )
                chance = f"{task['probability_of_improvement']:.2f}"
                print_text(
                    f"{finding}. A run of {labels['a']} beats one of {other} with probability {chance}.\n"
                )
    if "agreement" in results:
        rows = [[name.replace("_", " "), value] for name, value in results["agreement"].items()]
        print_table("Agreement of two runs' trees, as mean F1", ["", ""], rows)
    print_text(f"The curves are in {out}")


def _cells(side: dict[str, Any]) -> list[object]:
    figures = [side[name] for name in ("mean", "low", "high", "interquartile_mean", "runs")]
    if "training_steps" not in side:  # A baseline.
        return figures
    steps = None if side["training_steps"] is None else f"{side['training_steps']:,}"
    return [*figures, steps, ", ".join(side["helps"]) or "rewards alone"]
