"""Compares an agent with others, on the sentences that both were tested on."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.core.abilities import ComparesTrees
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import nearest
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import (
    CONSTRUCTOR,
    MARKER,
    OLD_STACK_STATE,
    POLICY_FOLDER,
    POOLED,
    SETTINGS,
    checkpoint_at,
)
from rllib_parse.evaluation.intervals import Played, Resampled, Resampler, interval
from rllib_parse.evaluation.result_files import (
    Result,
    mean_of,
    metrics_of,
    played,
    read_result,
    result_of,
    stored_run,
)
from rllib_parse.runs.curves import draw_curves
from rllib_parse.runs.report import INCIDENTAL, find_runs
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, json_text, output_folder
from rllib_parse.utils.outputs import write_output

LEADERBOARD = Path(__file__).with_name("leaderboard")


def compare(
    a: StrPath,
    b: StrPath,
    *more: StrPath,
    measure: str | None = None,
    out: StrPath | None = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
) -> dict[str, Any]:
    """Each is a result file, a run, a folder of one setting's runs, or the name of a leaderboard's row.

    One may also be a checkpoint or a Tune trial's folder, which is played on the test split. For those,
    `trust_pickle` is that of `load_policy`, and `encoder` names the model of any that is RLlib's own.

    All but the first may also name a baseline. `against` has, by the name of each of those and by task, its
    `paired` comparison with the first. `tasks` is that of `b`. `out` gets the figures, and the curves.
    """
    load = partial(_load, trust_pickle=trust_pickle, encoder=encoder)
    folder, first = output_folder(out) if out else None, load(a)
    metrics, baselines = metrics_of(first), next(iter(first["tasks"].values()))["tests"][0]["baselines"]
    measure = _checked(measure or metrics.objective, metrics)
    higher = metrics.is_higher_better(measure)
    # A baseline's figures are in the first agent's file.
    rivals = [
        None if str(one) in baselines and not Path(one).exists() else load(one, first) for one in (b, *more)
    ]
    name, *names = _names([a, b, *more], [first, *rivals])
    against: dict[str, dict[str, Any]] = {}
    for label, rival in zip(names, rivals, strict=True):
        for task, other in _matching(first, rival or first).items():
            own, theirs = first["tasks"][task], (rival or first)["tasks"][other]
            _check_rules(first["env"], own, theirs)
            found = paired(played(own), played(theirs, None if rival else label), measure, higher, metrics)
            found["a"] |= _training(first, own)
            found["b"] |= _training(rival, theirs) if rival else {}
            against.setdefault(label, {})[task] = found
    results: dict[str, Any] = {
        "a": str(a),
        "b": str(b),
        "name": name,
        "measure": measure,
        "higher_is_better": higher,
    }
    results |= {"tasks": against[names[0]], "against": against}
    paths = [Path(place).expanduser() for place in (a, b)]
    runs = [find_runs([path]) if path.is_dir() and not _is_checkpoint(path) else [] for path in paths]
    if (
        runs[0]
        and len(first["tasks"]) == 1
        and isinstance(family := family_named(first["env"]), ComparesTrees)
    ):
        results |= {"agreement": found} if (found := family.agreement(*runs)) else {}
    if folder:
        write_output(folder / "compare.json", json_text(results))
        agents = {name: first} | {label: one for label, one in zip(names, rivals, strict=True) if one}
        draw_curves(
            {label: _within(one, first) for label, one in agents.items()},
            metrics.objective,
            folder / "curves.png",
        )
    return results


def _names(places: list[StrPath], results: list[Result | None]) -> list[str]:
    """Each one's file or folder, or where two are alike, all that was typed."""
    short = [
        (path.parent if path.name == POOLED else path).name.removesuffix(".json") if result else str(place)
        for place, result in zip(places, results, strict=True)
        for path in [Path(place).expanduser().absolute()]
    ]
    names = [
        name if short.count(name) == 1 else str(place) for name, place in zip(short, places, strict=True)
    ]
    return [name + " (again)" * names[:number].count(name) for number, name in enumerate(names)]


def _within(result: Result, first: Result) -> Result:
    """Only the tasks that the first agent played, under its names for them."""
    return {"tasks": {task: result["tasks"][other] for task, other in _matching(first, result).items()}}


def _training(result: Result, task: Mapping[str, Any]) -> dict[str, Any]:
    """What the agent had, so that a reader can tell whether like is compared with like."""
    helps = {
        "oracle": result["taught"],
        "perhaps the oracle": result["taught"] is None,  # A user's own algorithm may or may not ask it.
        "cues": result["cues"],
        "invented": (task["options"] or {}).get("invented"),
    }
    steps = mean_of(task["runs"], "steps")
    return {"training_steps": steps and round(steps), "helps": [name for name, has in helps.items() if has]}


def paired(
    a: list[Played], b: list[Played], measure: str, higher_is_better: bool | None, metrics: Metrics
) -> dict[str, Any]:
    """`difference` is A's less B's. `probability_of_improvement` is that of a run of A beating one of B."""
    sides = [{name for run in runs for name in _measured(run, measure, metrics)} for runs in (a, b)]
    if not (common := sides[0] & sides[1]):
        raise InputError(f"the two have no test sentence in common on which {measure} was measured")
    if sides[0] != sides[1]:
        warn(f"only the {len(common)} sentences that both played are compared, of {len(sides[0] | sides[1])}")
    if min(len(a), len(b)) < 2:
        warn("with a single run, the interval is over sentences alone, and says nothing of other seeds")
    resampler = Resampler(list(common), metrics)
    a, b = (sorted(runs, key=lambda run: min(run.sentences)) for runs in (a, b))
    first, second = (resampler.resampled(runs, measure) for runs in (a, b))
    if [set(run.sentences) for run in a] == [set(run.sentences) for run in b]:
        difference = (first - second).estimate()  # What a fold does to both cancels.
    else:
        difference = interval(first.pooled - second.pooled, first.run_noise(0) - second.run_noise(1))
    rivals = np.array(
        [[set(one.sentences) & common == set(other.sentences) & common for other in b] for one in a]
    )
    sign = -1 if higher_is_better is False else 1
    gains = sign * (first.by_run[:, None, 0] - second.by_run[None, :, 0])[rivals if rivals.any() else ~rivals]
    is_clear = higher_is_better is not None and (difference.low > 0 or difference.high < 0)
    return {
        "sentences": len(common),
        "a": _side(first, measure),
        "b": _side(second, measure),
        **dict(zip(("difference", "low", "high"), difference, strict=True)),
        "probability_of_improvement": float(np.nanmean((1 + np.sign(gains)) / 2)),
        "better": None if not is_clear else "a" if sign * difference.value > 0 else "b",
    }


def _side(runs: Resampled, measure: str) -> dict[str, float]:
    from scipy.stats import trim_mean

    values = runs.by_run[:, 0]
    figures = dict(zip(("mean", "low", "high"), runs.estimate(), strict=True))
    figures["low"] = max(figures["low"], 0.0) if measure == "regret" else figures["low"]
    return figures | {
        "runs": int((~np.isnan(values)).sum()),
        "interquartile_mean": float(trim_mean(values[~np.isnan(values)], 0.25)),
    }


def _measured(run: Played, measure: str, metrics: Metrics) -> list[str]:
    column = next((score.tallies[0] for score in metrics.scores if score.name == measure), measure)
    return [
        name
        for name, value in zip(run.sentences, run.columns.get(column, ()), strict=False)
        if value is not None
    ]


def _checked(measure: str, metrics: Metrics) -> str:
    if measure not in (known := ("regret", "return", "steps", *metrics.score_names)):
        raise InputError(f"unknown measure {measure!r}; the nearest is {nearest(measure, known)!r}")
    return measure


def _leaderboard_row(name: str, first: Result | None) -> Path:
    """`paper-best`, or `best` on the track of the first agent."""
    rows, track = {path.stem: path for path in LEADERBOARD.glob("*.json")}, first and first["track"]
    if found := rows.get(name) or rows.get(f"{track['name'] if track else ''}-{name}"):
        return found
    baselines = next(iter(first["tasks"].values()))["tests"][0]["baselines"] if first else ()
    raise InputError(
        f"{name}: no such file or folder, nor one of these names: {', '.join([*baselines, *sorted(rows)])}"
    )


def _is_checkpoint(path: Path) -> bool:
    """Returns whether the path stands for saved weights that have no results yet."""
    folder = checkpoint_at(path)
    signs = CONSTRUCTOR, OLD_STACK_STATE, f"{POLICY_FOLDER}/{SETTINGS}"
    return not (folder / MARKER).exists() and any((folder / name).exists() for name in signs)


def _load(place: StrPath, first: Result | None = None, *, trust_pickle: bool, encoder: str | None) -> Result:
    if _is_checkpoint(path := Path(place).expanduser()):
        from rllib_parse.runs.checkpoints import played_checkpoint

        is_stock = not (checkpoint_at(path) / POLICY_FOLDER).exists()
        return result_of(
            path.name, [played_checkpoint(path, "test", trust_pickle, encoder if is_stock else None)]
        )
    if not path.exists():
        path = _leaderboard_row(str(place), first)
    if not path.is_dir() or (path / POOLED).exists():
        return read_result(path / POOLED if path.is_dir() else path)
    runs = list(map(stored_run, find_runs([path])))
    by_task = {run["figures"]["name"]: run["options"] for run in runs}
    for run in runs:
        like = by_task[run["figures"]["name"]]
        if unlike := [
            name
            for name, one in run["options"].items()
            if name not in INCIDENTAL and like.get(name, one) != one
        ]:
            raise InputError(
                f"the runs under {path} differ in {unlike[0]}, so they are not repeats of one agent"
            )
    return result_of(path.resolve().name, runs)


def _matching(first: Result, second: Result) -> dict[str, str]:
    """By the name of each task of the first, its name in the second. A corpus may be named in two ways."""
    if family_named(first["env"]) is not family_named(second["env"]):
        raise InputError("the two are agents of different environments")
    if len(first["tasks"]) == len(second["tasks"]) == 1:
        return dict(zip(first["tasks"], second["tasks"], strict=True))
    if not (shared := {name: name for name in first["tasks"] if name in second["tasks"]}):
        raise InputError(
            f"the two share no task: {'; '.join(first['tasks'])}, against {'; '.join(second['tasks'])}"
        )
    return shared


def _check_rules(env: str, own: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    rules = family_named(env).episode_options
    ours, other = own["options"] or {}, theirs["options"] or {}
    names = ours.keys() & other.keys() & rules.model_fields.keys() - rules.for_scoring.keys()
    if unlike := sorted(name for name in names if ours[name] != other[name]):
        warn(f"the two played under different rules ({', '.join(unlike)}), so their returns do not compare")
