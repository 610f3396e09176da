"""The `presets` command."""

from typing import Annotated

import typer

from rllib_parse.cli.flags import JsonFlag, Track
from rllib_parse.cli.output import print_document, print_json, print_text
from rllib_parse.runs import presets as listing


def presets(
    name: Annotated[str | None, typer.Argument(help="Print this one, as `train` would find it.")] = None,
    env: Annotated[str | None, typer.Option(help="The family. By default, all are listed.")] = None,
    track: Track = None,
    height: Annotated[int | None, typer.Option(help="The height of the trees.")] = None,
    corpus: Annotated[str | None, typer.Option(help="The corpus.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the named configurations, or print one.

    A name can have several files. `train` takes the one for its track, height or corpus, if there is one.

    Example: rllib-parse presets best --track paper --height 5
    """
    if name:
        flags = {"env": env, "track": track, "height": height, "corpus": corpus}
        text = listing.preset_text(name, **{key: value for key, value in flags.items() if value})
        if as_json:
            print_json({"name": name, "yaml": text})
        else:
            print_document(text)
        return
    rows = listing.presets(env)
    if as_json:
        print_json(rows)
        return
    for family in dict.fromkeys(row["env"] for row in rows):
        print_text(f"--env {family}")
        for row in rows:
            if row["env"] == family:
                print_text(f"  {row['name']:<14}{row['for']:<16}{row['summary']}")
