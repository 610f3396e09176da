from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import Json
from rllib_parse.cli.output import print_json, print_table, print_text, stdout_to_stderr


def compare(
    a: Annotated[str, typer.Argument(help="A result file, a run, or a folder of one setting's runs.")],
    b: Annotated[str, typer.Argument(help="Another, or the name of a baseline, such as planner.")],
    measure: Annotated[str | None, typer.Option(help="By default, the track's or the family's own.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the figures and the curves.")] = Path("compare"),
    as_json: Json = False,
) -> None:
    """Give the paired difference between two agents, with its interval, and draw their curves.

    Example: rllib-parse compare runs/mine results/paper-best.json
    """
    from rllib_parse.analysis.compare import compare as measured

    with stdout_to_stderr():
        results = measured(a, b, measure=measure, out=out)
    if as_json:
        print_json(results)
        return
    for name, task in results["tasks"].items():
        columns = ("runs", "mean", "low", "high", "interquartile_mean")
        rows = [[side.upper(), *map(task[side].get, columns)] for side in "ab"]
        rows.append(["A - B", None, task["difference"], task["low"], task["high"], None])
        header = ["", "runs", results["measure"], "95% from", "to", "interquartile mean"]
        print_table(f"{name}: {task['sentences']:,} sentences", header, rows)
        finding = f"{task['better'].upper()} is better" if task["better"] else "No difference is shown"
        chance = task["probability_of_improvement"]
        print_text(f"{finding}. A run of A beats one of B with probability {chance:.2f}.\n")
    if "agreement" in results:
        rows = [[name.replace("_", " "), value] for name, value in results["agreement"].items()]
        print_table("Agreement of two runs' trees, as mean F1", ["", ""], rows)
    print_text(f"The curves are in {out}")
