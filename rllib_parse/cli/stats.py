from typing import Any

from rllib_parse.cli.flags import Groups, Json, fields_of
from rllib_parse.cli.output import print_json, print_policies, print_table, print_text, print_verdict
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions


def flag_groups(family: Family) -> Groups:
    return {
        f"The task, for --env {family.name}": fields_of(FamilyOptions, family.task_options),
        "Episodes": fields_of(family.episode_options),
    }


def stats(as_json: Json = False, **options: Any) -> None:
    """Describe a task, and play its baselines.

    Example: rllib-parse stats --corpus open --height 5
    """
    from rllib_parse.evaluation.stats import stats as measure

    figures = measure(**options)
    if as_json:
        print_json(figures)
        return
    name, baselines, selection = (figures.pop(key) for key in ("name", "baselines", "selection"))
    track, played = figures.pop("track", None), "the test" if "tests" in figures else "all the"
    figures["splits"] = ", ".join(f"{size} {split}" for split, size in figures["splits"].items())
    figures |= {f"tests on {task}": size for task, size in figures.pop("tests", {}).items()}
    print_table(name, ["", ""], [(key.replace("_", " "), value) for key, value in figures.items()])
    print_policies(f"Baselines, over {played} sentences", baselines, options.get("env"))
    print_text(selection)
    print_verdict(track)
