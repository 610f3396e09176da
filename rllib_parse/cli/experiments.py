"""The commands that train many runs: `benchmark`, `reproduce` and `sweep`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Device, Encoding, JsonFlag, Track, TrustPickle, typed_flags
from rllib_parse.cli.output import (
    print_json,
    print_policies,
    print_pooled,
    print_table,
    print_text,
    stdout_to_stderr,
)
from rllib_parse.cli.stopping import resumable
from rllib_parse.runs import reproduce as paper
from rllib_parse.runs.options import RunOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results

LEFT_OUT = {"reproduce": paper.SET_FOR_EACH_RUN}  # By command, the flags of `train` that its help omits.


def benchmark(
    config: Annotated[
        str | None, typer.Argument(help="A YAML file, or a name from `rllib-parse presets`.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder of all the runs. By default, in runs/.")
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="The runs on each task.  [default: 5]")] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Use folds, on a task whose track has none.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Train only what the folder lacks.")] = False,
    trust_pickle: TrustPickle = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Train a configuration on every seed and fold of a track, and write one result file.

    Example: rllib-parse benchmark best --track paper --height 5 --out runs/best
    """
    from rllib_parse.runs.benchmark import benchmark as run_benchmark
    from rllib_parse.runs.folder import new_run_path

    if resume and not out:
        raise typer.BadParameter("--resume needs the runs' folder as --out")
    folder = out or new_run_path()
    with resumable(folder), stdout_to_stderr():
        results = run_benchmark(
            config,
            out=folder,
            runs=runs,
            folds=folds,
            resume=resume,
            trust_pickle=trust_pickle,
            **typed_flags(options),
        )
    if as_json:
        print_json(results)
    else:
        print_pooled(results)
        print_text(f"The result file is {results['file']}")


def reproduce(
    out: Annotated[Path, typer.Option(help="The folder for all the runs.")] = Path("runs/paper"),
    agents: Annotated[
        str | None, typer.Option(help="Some of tabular, dqn-gru, ac-bilstm and so on.  [default: all]")
    ] = None,
    heights: Annotated[str | None, typer.Option(help="The heights of the trees.  [default: 4,5]")] = None,
    seeds: Annotated[
        str | None, typer.Option(help="Each is a training seed and a new 90/10 split.  [default: 0,1,2,3]")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Run only what the folder lacks.")] = False,
    trust_pickle: TrustPickle = False,
    as_json: JsonFlag = False,
    **options: object,
) -> None:
    """Train the paper's agents. They take the paper's settings, not the defaults below; flags override both.

    Example: rllib-parse reproduce --corpus open --agents tabular,dqn-gru --heights 4 --out runs/paper
    """
    with resumable(out), stdout_to_stderr():
        states = paper.reproduce(
            out,
            agents=_parse_agents(agents),
            heights=_parse_numbers(heights, "--heights"),
            seeds=_parse_numbers(seeds, "--seeds"),
            resume=resume,
            trust_pickle=trust_pickle,
            **typed_flags(options),
        )
    if as_json:
        print_json(states)
    else:
        print_table(f"For the tables: rllib-parse report {out}", ["run", "state"], states.items())
    if set(states.values()) != {"finished"}:
        raise typer.Exit(1)


def _parse_agents(text: str | None) -> Sequence[str] | None:
    if not text:
        return None
    return paper.AGENTS if text == "all" else text.split(",")


def _parse_numbers(text: str | None, flag: str) -> list[int] | None:
    if text is None:
        return None
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"bad value {text!r} for {flag}: give whole numbers with commas between") from None


def sweep(
    out: Annotated[Path, typer.Option(help="The sweep's folder.")],
    config: Annotated[
        Path | None, typer.Argument(help="A training configuration with search spaces. --resume needs none.")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on, without repeating finished trials.")
    ] = False,
    storage: Annotated[str | None, typer.Option(help="A shared folder or a bucket, for the trials.")] = None,
    address: Annotated[str | None, typer.Option(help="Join this running Ray cluster, or 'auto'.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="The CPUs that a local Ray may hand out.")] = None,
    trust_pickle: TrustPickle = False,
    as_json: JsonFlag = False,
    device: Device = None,
    encoding: Encoding = None,
    track: Track = None,
    wait_minutes: Annotated[
        float | None, typer.Option(help=RunOptions.model_fields["wait_minutes"].description)
    ] = None,
) -> None:
    """Search settings on validation, then train the winner afresh and test it once.

    Example: rllib-parse sweep tune_configs/smoke.yaml --out runs/smoke
    """
    from rllib_parse.runs.sweeps.sweep import sweep as run_sweep

    with resumable(out), stdout_to_stderr():
        results = run_sweep(
            config,
            out,
            resume=resume,
            trust_pickle=trust_pickle,
            storage=storage,
            address=address,
            cpus=cpus,
            device=device,
            encoding=encoding,
            track=track,
            wait_minutes=wait_minutes,
        )
    if as_json:
        print_json(results)
    else:
        _print_sweep(results, out)


def _print_sweep(results: Results, out: Path) -> None:
    """Prints the ranked trials, the settings' importances, and the winner's results."""
    measures = dict.fromkeys(
        name for row in results["trials"] for name in row if name.startswith("validation_")
    )
    columns = ["trial", *measures, "steps", "status"]
    print_table("Trials", columns, [[row.get(column) for column in columns] for row in results["trials"]])
    if importance := results["importance"]:
        print_table("What mattered", ["setting", "importance"], list(map(list, importance.items())))
    if final_runs := results["final"]:
        by_seed = {f"seed {seed}": run for seed, run in final_runs.items()}
        first_run = next(iter(final_runs.values()))
        title = f"The winner on the {first_run['split']} split"
        print_policies(title, by_seed | first_run["baselines"], results["best"].get("env"))
    print_text(f"The report is {out / 'report.md'}")
    print_text(f"Train it again with: rllib-parse train {out / 'best.yaml'}")
