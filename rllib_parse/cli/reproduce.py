"""The `reproduce` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import JsonFlag, TrustPickle, typed_flags
from rllib_parse.cli.output import print_json, print_table, stdout_to_stderr
from rllib_parse.cli.stopping import resumable
from rllib_parse.runs import reproduce as paper
from rllib_parse.utils.errors import InputError

LEFT_OUT = paper.SET_FOR_EACH_RUN  # The flags of `train` that this command's help omits.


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
