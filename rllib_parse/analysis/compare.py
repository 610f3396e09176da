"""Compares two agents on the sentences that both were tested on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.analysis.curves import draw_curves
from rllib_parse.analysis.runs import INCIDENTAL, find_runs
from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath, json_text, output_folder, write_text
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import nearest
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import POOLED
from rllib_parse.evaluation.resampling import Played, Resampled, Resampler, interval
from rllib_parse.evaluation.result_files import Result, metrics_of, played, read_result, result_of, stored_run


def compare(
    a: StrPath, b: StrPath, *, measure: str | None = None, out: StrPath | None = None
) -> dict[str, Any]:
    """Each is a result file, a run, or a folder of one setting's runs. `b` may also name a baseline.

    `tasks` has `paired` for each task that both played. `out` gets those figures, and the curves.
    """
    folder, first = output_folder(out) if out else None, _load(a)
    is_baseline = (
        not Path(b).exists() and str(b) in next(iter(first["tasks"].values()))["tests"][0]["baselines"]
    )
    second, metrics = first if is_baseline else _load(b), metrics_of(first)
    measure = _checked(measure or metrics.objective, metrics)
    higher = metrics.higher_is_better if measure == metrics.objective else measure not in ("regret", "steps")
    tasks = {}
    for name, other in _matching(first, second).items():
        own, theirs = first["tasks"][name], second["tasks"][other]
        _check_rules(first["env"], own, theirs)
        tasks[name] = paired(
            played(own), played(theirs, str(b) if is_baseline else None), measure, higher, metrics
        )
    results = {"a": str(a), "b": str(b), "measure": measure, "higher_is_better": higher, "tasks": tasks}
    runs = [find_runs([Path(one).expanduser()]) if Path(one).expanduser().is_dir() else [] for one in (a, b)]
    if runs[0] and len(tasks) == 1 and (agreement := family_named(first["env"]).agreement(*runs)):
        results["agreement"] = agreement
    if folder:
        write_text(folder / "compare.json", json_text(results))
        agents = {f"A: {first['label']}": first} | ({} if is_baseline else {f"B: {second['label']}": second})
        draw_curves(agents, metrics.objective, folder / "curves.png")
    return results


def paired(
    a: list[Played], b: list[Played], measure: str, higher_is_better: bool, metrics: Metrics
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
    sign = 1 if higher_is_better else -1
    gains = sign * (first.by_run[:, None, 0] - second.by_run[None, :, 0])[rivals if rivals.any() else ~rivals]
    is_clear = difference.low > 0 or difference.high < 0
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
        "runs": len(values),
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


def _load(place: StrPath) -> Result:
    path = Path(place).expanduser()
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
