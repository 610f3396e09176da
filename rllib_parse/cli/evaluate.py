from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import Encoding, Json
from rllib_parse.cli.output import print_json, print_results, stdout_to_stderr


def evaluate(
    run: Annotated[Path, typer.Argument(help="A run, an export, or an RLlib checkpoint.")],
    split: Annotated[str, typer.Option(help="train, validation, test or all.")] = "test",
    corpus: Annotated[
        list[str] | None, typer.Option(help="For an export: the corpus with its trees.")
    ] = None,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Read a plain RLlib checkpoint.")
    ] = False,
    per_sentence: Annotated[
        bool, typer.Option("--per-sentence", help="Add each sentence to the JSON.")
    ] = False,
    as_json: Json = False,
    encoding: Encoding = None,
) -> None:
    """Play a saved agent greedily over a split, beside the baselines.

    Example: rllib-parse evaluate runs/first --split validation
    """
    from rllib_parse.training.runs import loading

    with stdout_to_stderr():
        results = loading.evaluate(
            run, split, corpus=corpus, trust_pickle=trust_pickle, per_sentence=per_sentence, encoding=encoding
        )
    (print_json if as_json else print_results)(results)
