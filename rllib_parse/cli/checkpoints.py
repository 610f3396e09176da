from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import Json, StoredEncoder, TrustPickle
from rllib_parse.cli.output import print_json, print_table, print_text, stdout_to_stderr


def checkpoints(
    run: Annotated[Path, typer.Argument(help="A run, or a Tune trial's folder.")],
    split: Annotated[str, typer.Option(help="train, validation, test or all.")] = "validation",
    out: Annotated[Path, typer.Option(help="The folder for the table and the curve.")] = Path("scores"),
    trust_pickle: TrustPickle = False,
    encoder: StoredEncoder = None,
    as_json: Json = False,
) -> None:
    """Score every checkpoint of a run, as a table and a curve.

    A run keeps them all if it is trained with --keep-checkpoints all.

    Example: rllib-parse checkpoints runs/first --out scores
    """
    from rllib_parse.runs.checkpoints import checkpoints as score_all

    with stdout_to_stderr():
        results = score_all(run, split, out=out, trust_pickle=trust_pickle, encoder=encoder)
    if as_json:
        print_json(results)
        return
    header = ["checkpoint", "training steps", results["objective"], "95% from", "to", "unfinished"]
    print_table(f"On the {split} split", header, [list(row.values()) for row in results["checkpoints"]])
    print_text(f"The best is {results['best']}. The table and the curve are in {out}")
