"""The `sweep` command."""

from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import Device, Encoding, JsonFlag, Track, TrustPickle
from rllib_parse.cli.output import print_json, print_policies, print_table, print_text, stdout_to_stderr
from rllib_parse.cli.stopping import resumable
from rllib_parse.runs.options import RunOptions
from rllib_parse.utils.types import Results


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
