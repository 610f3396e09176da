from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Groups, Json, StoredEncoder, Track, TrustPickle, fields_of
from rllib_parse.cli.output import print_json, print_results, stdout_to_stderr
from rllib_parse.core.family import Family


def flag_groups(family: Family) -> Groups:
    return {"Another task (by default, as the run's own)": fields_of(family.task_options, without=["corpus"])}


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
    as_json: Json = False,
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
    from rllib_parse.runs import loading

    with stdout_to_stderr():
        results = loading.evaluate(
            run,
            split,
            corpus=corpus or None,
            trust_pickle=trust_pickle,
            encoder=encoder,
            per_sentence=per_sentence,
            sample=sample,
            step_limit=step_limit,
            track=track,
            source=source,
            reference=reference,
            **options,
        )
    (print_json if as_json else print_results)(results)
