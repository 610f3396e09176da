"""The commands that measure tasks and saved runs: stats, evaluate, checkpoints, compare, report and export.

Each command's docstring is its help text.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

import rllib_parse
from rllib_parse.cli.flags import (
    Actions,
    Groups,
    JsonFlag,
    StoredEncoder,
    Track,
    TrustPickle,
    fields_of,
    typed_flags,
)
from rllib_parse.cli.output import (
    print_json,
    print_policies,
    print_results,
    print_table,
    print_text,
    print_verdict,
    stdout_to_stderr,
)
from rllib_parse.core.divisions import SEARCH
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.utils.types import Results


def _stats_flags(family: Family) -> Groups:
    return {
        f"The task, for --env {family.name}": fields_of(FamilyOptions, family.task_options),
        "Episodes": fields_of(family.episode_options),
    }


def _evaluate_flags(family: Family) -> Groups:
    return {"Another task (by default, as the run's own)": fields_of(family.task_options, without=["corpus"])}


FLAG_GROUPS = {"stats": _stats_flags, "evaluate": _evaluate_flags}


def stats(as_json: JsonFlag = False, **options: Any) -> None:
    """Describe a task, and play its baselines.

    Example: rllib-parse stats --corpus open --height 5
    """
    options = typed_flags(options)
    figures = rllib_parse.stats(**options)
    if as_json:
        print_json(figures)
        return
    name = figures.pop("name")
    baselines = figures.pop("baselines")
    selection = figures.pop("selection")
    verdict = figures.pop("track", None)
    sentences = "the test sentences" if "tests" in figures else "all the sentences"
    figures["splits"] = ", ".join(f"{size} {split}" for split, size in figures["splits"].items())
    for task, size in figures.pop("tests", {}).items():
        figures[f"tests on {task}"] = size
    print_table(name, ["", ""], [(key.replace("_", " "), value) for key, value in figures.items()])
    print_policies(f"Baselines, over {sentences}", baselines, options.get("env"))
    print_text(selection)
    print_verdict(verdict)


def evaluate(
    run: Annotated[Path, typer.Argument(help="A run, an export, a checkpoint or a Tune trial's folder.")],
    split: Annotated[str, typer.Option(help="train, validation, test or all.")] = "test",
    corpus: Annotated[
        list[str] | None, typer.Option(help="Another corpus to play, or for an export its own.")
    ] = None,
    trust_pickle: TrustPickle = False,
    encoder: StoredEncoder = None,
    per_sentence: Annotated[
        bool, typer.Option("--per-sentence", help="Add each sentence to the JSON.")
    ] = False,
    sample: Annotated[int | None, typer.Option(help="Play only this many sentences.")] = None,
    step_limit: Annotated[
        int | None, typer.Option(help="Cut a chart episode here, and score it at its worst.")
    ] = None,
    actions: Actions = None,
    as_json: JsonFlag = False,
    track: Track = None,
    source: Annotated[
        Path | None, typer.Option(help="A test set to translate, a sentence on each line.")
    ] = None,
    reference: Annotated[Path | None, typer.Option(help="Its references, line for line.")] = None,
    **options: Any,
) -> None:
    """Play a saved agent greedily over a split, beside the baselines.

    Example: rllib-parse evaluate runs/first --split validation
    Example: rllib-parse evaluate runs/first --corpus craft --height 6 --split all
    """
    with stdout_to_stderr():
        results = rllib_parse.evaluate(
            run,
            split,
            corpus=corpus or None,
            trust_pickle=trust_pickle,
            encoder=encoder,
            per_sentence=per_sentence,
            sample=sample,
            step_limit=step_limit,
            actions=actions,
            track=track,
            source=source,
            reference=reference,
            **typed_flags(options),
        )
    if as_json:
        print_json(results)
    else:
        print_results(results)


def checkpoints(
    run: Annotated[Path, typer.Argument(help="A run, or a Tune trial's folder.")],
    split: Annotated[str, typer.Option(help="train, validation, test or all.")] = "validation",
    out: Annotated[Path, typer.Option(help="The folder for the table and the curve.")] = Path("scores"),
    trust_pickle: TrustPickle = False,
    encoder: StoredEncoder = None,
    as_json: JsonFlag = False,
) -> None:
    """Score every checkpoint of a run, as a table and a curve.

    A run keeps them all if it is trained with --keep-checkpoints all.

    Example: rllib-parse checkpoints runs/first --out scores
    """
    with stdout_to_stderr():
        results = rllib_parse.checkpoints(run, split, out=out, trust_pickle=trust_pickle, encoder=encoder)
    if as_json:
        print_json(results)
        return
    header = ["checkpoint", "training steps", results["objective"], "95% from", "to", "unfinished"]
    print_table(f"On the {split} split", header, [list(row.values()) for row in results["checkpoints"]])
    print_text(f"The best is {results['best']}. The table and the curve are in {out}")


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
    as_json: JsonFlag = False,
) -> None:
    """Give the paired difference between an agent and each of the others, and draw their curves.

    Example: rllib-parse compare runs/mine paper-best planner
    """
    with stdout_to_stderr():
        results = rllib_parse.compare(
            agent, *others, measure=measure, out=out, trust_pickle=trust_pickle, encoder=encoder
        )
    if as_json:
        print_json(results)
        return
    for rival, comparisons in results["against"].items():
        for task, comparison in comparisons.items():
            _print_comparison(results, rival, task, comparison)
    if "agreement" in results:
        rows = [[name.replace("_", " "), value] for name, value in results["agreement"].items()]
        print_table("Agreement of two runs' trees, as mean F1", ["", ""], rows)
    print_text(f"The curves are in {out}")


def _print_comparison(results: Results, rival: str, task: str, comparison: Results) -> None:
    """Prints the table for the first agent and one rival on one task, and which of the two is better."""
    labels = {"a": results["name"], "b": rival}
    header = [
        "",
        results["measure"],
        "95% from",
        "to",
        "interquartile mean",
        "runs",
        "training steps",
        "trained with",
    ]
    rows = [[label, *_agent_cells(comparison[side])] for side, label in labels.items()]
    rows.append(["difference", comparison["difference"], comparison["low"], comparison["high"]])
    print_table(f"{task}: {comparison['sentences']:,} sentences", header, rows)
    divisions = [comparison[side]["division"] for side in labels]
    if all(divisions) and divisions[0] != divisions[1]:
        print_text(
            f"Their divisions differ: {labels['a']} is in {divisions[0]}, and {rival} in {divisions[1]}."
        )
    if results["higher_is_better"] is None:  # The measure describes agents, and does not rank them.
        return
    better = comparison["better"]
    finding = f"{labels[better]} is better" if better else "No difference is shown"
    probability = comparison["probability_of_improvement"]
    print_text(
        f"{finding}. A run of {labels['a']} beats one of {rival} with probability {probability:.2f}.\n"
    )


def _agent_cells(side: Results) -> list[object]:
    """Returns the cells for one side of a comparison. A baseline has none about training."""
    figures = [side[name] for name in ("mean", "low", "high", "interquartile_mean", "runs")]
    if "training_steps" not in side:
        return figures
    steps = None if side["training_steps"] is None else f"{side['training_steps']:,}"
    helps = [*side["helps"], "search"] if side["division"] == SEARCH else side["helps"]
    return [*figures, steps, ", ".join(helps) or "rewards alone"]


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or folders with runs under them.")],
    out: Annotated[Path, typer.Option(help="The folder for the tables and the figure.")] = Path("report"),
    as_json: JsonFlag = False,
) -> None:
    """Write the paper's tables and figure for any runs, with regret, intervals and the baselines.

    Example: rllib-parse report runs/paper --out report
    """
    with stdout_to_stderr():
        rows = rllib_parse.report(runs, out)
    if as_json:
        print_json(rows)
        return
    titles = {
        key: key for key in ("task", "agent", "runs")
    }  # Of the columns to show, by their keys in a row.
    for objective in dict.fromkeys(row["objective"] for row in rows if "objective" in row):
        if objective in ("regret", "return"):
            key = f"test_{objective}"
            titles |= {key: objective, f"{key}_low": "low", f"{key}_high": "high"}
        else:
            titles[objective] = objective
    print_table(f"Written to {out}", list(titles.values()), [list(map(row.get, titles)) for row in rows])


def export(
    run: Annotated[Path, typer.Argument(help="A run, or one of its checkpoints.")],
    out: Annotated[Path | None, typer.Option(help="A new folder. By default, RUN-export.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a policy fit to publish, without the corpus's trees.

    Example: rllib-parse export runs/first --out first-policy
    """
    folder = rllib_parse.export(run, out or f"{run.resolve()}-export")
    if as_json:
        print_json({"export": str(folder)})
    else:
        print_text(f"Exported. To evaluate it: rllib-parse evaluate {folder} --corpus CORPUS")
