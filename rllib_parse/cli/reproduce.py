from pathlib import Path
from typing import Annotated

import typer

from rllib_parse import paper
from rllib_parse.cli import train
from rllib_parse.cli.flags import Groups, Json
from rllib_parse.cli.output import print_json, print_table, stdout_to_stderr
from rllib_parse.cli.stopping import resumable
from rllib_parse.core.errors import InputError
from rllib_parse.core.family import Family


def flag_groups(family: Family) -> Groups:
    return {
        title: {name: field for name, field in fields.items() if name not in paper.SET_FOR_EACH_RUN}
        for title, fields in train.flag_groups(family).items()
    }


def reproduce(
    out: Annotated[Path, typer.Option(help="The folder for all the runs.")] = Path("runs/paper"),
    agents: Annotated[
        str, typer.Option(help="Some of tabular, dqn-gru, ac-bilstm and so on, or all.")
    ] = "all",
    heights: Annotated[str, typer.Option(help="The rungs.")] = "4,5",
    seeds: Annotated[str, typer.Option(help="Each is a training seed and a new 90/10 split.")] = "0,1,2,3",
    resume: Annotated[bool, typer.Option("--resume", help="Run only what the folder lacks.")] = False,
    as_json: Json = False,
    **options: object,
) -> None:
    """Train the paper's agents. They take the paper's settings, not the defaults below; flags override both.

    Example: rllib-parse reproduce --corpus open --agents tabular,dqn-gru --heights 4 --out runs/paper
    """
    with resumable(out), stdout_to_stderr():
        states = paper.reproduce(
            out,
            agents=paper.AGENTS if agents == "all" else agents.split(","),
            heights=_numbers(heights, "--heights"),
            seeds=_numbers(seeds, "--seeds"),
            resume=resume,
            **options,
        )
    if as_json:
        print_json(states)
    else:
        print_table(f"For the tables: rllib-parse report {out}", ["run", "state"], states.items())
    if set(states.values()) != {"finished"}:
        raise typer.Exit(1)


def _numbers(text: str, flag: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"bad value {text!r} for {flag}: give whole numbers with commas between") from None
