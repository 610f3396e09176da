"""The `compare` function: paired comparisons of an agent with others, on the sentences that both played."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rllib_parse.core.abilities import ComparesTrees
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import nearest
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import (
    BENCHMARK_RESULTS,
    CONSTRUCTOR,
    MARKER,
    OLD_STACK_STATE,
    POLICY_FOLDER,
    SETTINGS,
    resolve_checkpoint,
)
from rllib_parse.evaluation.intervals import Resampled, Resampler, RunColumns, interval
from rllib_parse.evaluation.result_files import (
    Result,
    build_result,
    columns_by_run,
    mean_of,
    metrics_of,
    read_finished_run,
    read_result,
)
from rllib_parse.runs.curves import draw_curves
from rllib_parse.runs.report import INCIDENTAL_OPTIONS, find_runs
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath, json_text, output_folder
from rllib_parse.utils.outputs import write_output
from rllib_parse.utils.types import Json, Results

LEADERBOARD = Path(__file__).with_name("leaderboard")


def compare(
    a: StrPath,
    b: StrPath,
    *more: StrPath,
    measure: str | None = None,
    out: StrPath | None = None,
    trust_pickle: bool = False,
    encoder: str | None = None,
) -> Results:
    """Compares an agent with one or more others, sentence by sentence, with 95% intervals.

    Args:
        a: The agent: a result file, a run, a folder of repeated runs, or the name of a leaderboard row. It
            may also be a checkpoint or a Tune trial's folder, which is then played on the test split.
        b: Its rival: any of those, or the name of a baseline, such as "planner".
        *more: Further rivals.
        measure: "regret", "return", "steps" or one of the family's scores. By default, the objective of the
            track or the family.
        out: A folder for compare.json and curves.png. With none, nothing is written.
        trust_pickle: Whether to open checkpoints of RLlib's own, which are pickles and could run any code.
        encoder: The `module:Class` of the model in any checkpoint of RLlib's own.

    Returns:
        The arguments `a` and `b`, the first agent's `name`, the `measure`, and `higher_is_better`. `against`
        has a comparison for each rival's name and each task, and `tasks` repeats those of `b`. A comparison
        has the number of `sentences`; each side's mean, interval and `division`, under `a` and `b`; the
        `difference` (A minus B) with its interval from `low` to `high`; the `probability_of_improvement`,
        which is that of a run of A beating a run of B; and the `better` side, or None if no difference is
        shown. For a family that can compare trees, `agreement` says how alike the runs' trees are.

    Raises:
        InputError: If an agent cannot be found or read, if the measure is unknown, or if two agents share
            no environment, task or sentence.
    """
    folder = output_folder(out) if out else None
    load = partial(_load_result, trust_pickle=trust_pickle, encoder=encoder)
    agent = load(a)
    metrics = metrics_of(agent)
    baselines = _baseline_names(agent)
    measure = measure or metrics.objective
    _check_measure(measure, metrics)
    # None stands for a baseline, whose figures are in the first agent's result.
    rivals = [
        None if str(source) in baselines and not Path(source).exists() else load(source, agent)
        for source in (b, *more)
    ]
    name, *rival_names = _display_names([a, b, *more], [agent, *rivals])
    against = {
        rival_name: _compare_by_task(agent, rival, rival_name, measure, metrics)
        for rival_name, rival in zip(rival_names, rivals, strict=True)
    }
    results: Results = {
        "a": str(a),
        "b": str(b),
        "name": name,
        "measure": measure,
        "higher_is_better": metrics.is_higher_better(measure),
        "tasks": against[rival_names[0]],
        "against": against,
    }
    if agreement := _tree_agreement(agent, a, b):
        results["agreement"] = agreement
    if folder:
        write_output(folder / "compare.json", json_text(results))
        curves = {
            label: _on_tasks_of(agent, result)
            for label, result in zip([name, *rival_names], [agent, *rivals], strict=True)
            if result
        }
        draw_curves(curves, metrics.objective, folder / "curves.png")
    return results


def _compare_by_task(
    agent: Result, rival: Result | None, rival_name: str, measure: str, metrics: Metrics
) -> dict[str, Results]:
    """Returns the comparison on each task that both played. With no `rival`, its name is a baseline's."""
    higher_is_better = metrics.is_higher_better(measure)
    rival_result = rival or agent
    baseline = None if rival else rival_name
    comparisons = {}
    for task_name, rival_task_name in _matching_tasks(agent, rival_result).items():
        task = agent["tasks"][task_name]
        rival_task = rival_result["tasks"][rival_task_name]
        _warn_of_different_rules(agent["env"], task, rival_task)
        comparison = paired_comparison(
            columns_by_run(task), columns_by_run(rival_task, baseline), measure, higher_is_better, metrics
        )
        comparison["a"] |= _training_summary(agent, task)
        if rival:
            comparison["b"] |= _training_summary(rival, rival_task)
        else:
            comparison["b"]["division"] = family_named(agent["env"]).baseline_divisions.get(rival_name)
        comparisons[task_name] = comparison
    return comparisons


def paired_comparison(
    a: list[RunColumns], b: list[RunColumns], measure: str, higher_is_better: bool | None, metrics: Metrics
) -> Results:
    """Compares two agents' runs on one task, over the sentences that both have. `compare` lists the keys."""
    sentences = _common_sentences(a, b, measure, metrics)
    if min(len(a), len(b)) < 2:
        warn("with a single run, the interval is over sentences alone, and says nothing of other seeds")
    # Sorting lines up the runs that were tested on the same fold.
    a, b = (sorted(runs, key=lambda run: min(run.sentences)) for runs in (a, b))
    resampler = Resampler(list(sentences), metrics)
    resampled_a = resampler.resampled(a, measure)
    resampled_b = resampler.resampled(b, measure)
    if [set(run.sentences) for run in a] == [set(run.sentences) for run in b]:
        difference = (resampled_a - resampled_b).estimate()  # A fold's effect on both agents cancels.
    else:
        noise = resampled_a.run_noise(seed=0) - resampled_b.run_noise(seed=1)
        difference = interval(resampled_a.pooled - resampled_b.pooled, noise)

    sign = -1 if higher_is_better is False else 1
    gains = sign * (resampled_a.by_run[:, None, 0] - resampled_b.by_run[None, :, 0])  # [A's runs, B's runs]
    has_same_test = np.array(
        [[set(run_a.sentences) & sentences == set(run_b.sentences) & sentences for run_b in b] for run_a in a]
    )
    # Count only the pairs of runs that played the same sentences, if there are any. A tie is half a win.
    gains = gains[has_same_test] if has_same_test.any() else gains.ravel()
    better = None
    if higher_is_better is not None and (difference.low > 0 or difference.high < 0):
        better = "a" if sign * difference.value > 0 else "b"
    return {
        "sentences": len(sentences),
        "a": _side_summary(resampled_a, measure),
        "b": _side_summary(resampled_b, measure),
        "difference": difference.value,
        "low": difference.low,
        "high": difference.high,
        "probability_of_improvement": float(np.nanmean((1 + np.sign(gains)) / 2)),
        "better": better,
    }


def _common_sentences(a: list[RunColumns], b: list[RunColumns], measure: str, metrics: Metrics) -> set[str]:
    """Returns the sentences on which both agents have the measure, and warns if that leaves any out."""
    column = next((score.tallies[0] for score in metrics.scores if score.name == measure), measure)

    def measured_sentences(runs: list[RunColumns]) -> set[str]:
        return {
            sentence
            for run in runs
            for sentence, value in zip(run.sentences, run.columns.get(column, ()), strict=False)
            if value is not None
        }

    sentences_a, sentences_b = measured_sentences(a), measured_sentences(b)
    common = sentences_a & sentences_b
    if not common:
        raise InputError(f"the two have no test sentence in common on which {measure} was measured")
    if sentences_a != sentences_b:
        total = len(sentences_a | sentences_b)
        warn(f"only the {len(common)} sentences that both played are compared, of {total}")
    return common


def _side_summary(resampled: Resampled, measure: str) -> dict[str, float]:
    """Returns one agent's mean with its interval, and the number and interquartile mean of its runs."""
    from scipy.stats import trim_mean

    mean, low, high = resampled.estimate()
    run_values = resampled.by_run[:, 0]
    run_values = run_values[~np.isnan(run_values)]
    return {
        "mean": mean,
        "low": max(low, 0.0) if measure == "regret" else low,
        "high": high,
        "runs": len(run_values),
        "interquartile_mean": float(trim_mean(run_values, 0.25)),
    }


def _training_summary(result: Result, task: Json) -> Results:
    """Returns an agent's division, training steps and any help, to show whether a comparison is fair."""
    helps = {
        "oracle": result["taught"],
        "perhaps the oracle": result["taught"] is None,  # A user's algorithm may or may not ask it.
        "cues": result["cues"],
        "invented": (task["options"] or {}).get("invented"),
    }
    steps = mean_of(task["runs"], "steps")
    return {
        "division": result["division"],
        "training_steps": round(steps) if steps else steps,
        "helps": [name for name, was_used in helps.items() if was_used],
    }


def _tree_agreement(agent: Result, a: StrPath, b: StrPath) -> dict[str, float]:
    """Returns how alike the two agents' trees are, if the first is runs on one task whose family can tell."""
    paths = [Path(source).expanduser() for source in (a, b)]
    runs_a, runs_b = (
        find_runs([path]) if path.is_dir() and not _is_checkpoint(path) else [] for path in paths
    )
    family = family_named(agent["env"])
    if runs_a and len(agent["tasks"]) == 1 and isinstance(family, ComparesTrees):
        return family.agreement(runs_a, runs_b)
    return {}


def _display_names(sources: Sequence[StrPath], results: Sequence[Result | None]) -> list[str]:
    """Returns a distinct name for each agent: that of its file or folder, or if two clash, its whole path."""

    def short_name(source: StrPath) -> str:
        path = Path(source).expanduser().absolute()
        return (path.parent if path.name == BENCHMARK_RESULTS else path).name.removesuffix(".json")

    short_names = [
        short_name(source) if result else str(source) for source, result in zip(sources, results, strict=True)
    ]
    names = [
        name if short_names.count(name) == 1 else str(source)
        for name, source in zip(short_names, sources, strict=True)
    ]
    return [name + " (again)" * names[:index].count(name) for index, name in enumerate(names)]


def _check_measure(measure: str, metrics: Metrics) -> None:
    known = ("regret", "return", "steps", *metrics.score_names)
    if measure not in known:
        raise InputError(f"unknown measure {measure!r}; the nearest is {nearest(measure, known)!r}")


def _baseline_names(result: Result) -> list[str]:
    first_task = next(iter(result["tasks"].values()))
    return list(first_task["tests"][0]["baselines"])


def _load_result(
    source: StrPath, agent: Result | None = None, *, trust_pickle: bool, encoder: str | None
) -> Result:
    """Returns the result that an argument of `compare` stands for. `agent` is the first one's result."""
    path = Path(source).expanduser()
    if _is_checkpoint(path):
        from rllib_parse.runs.checkpoints import play_checkpoint

        is_rllib_checkpoint = not (resolve_checkpoint(path) / POLICY_FOLDER).exists()
        run = play_checkpoint(path, "test", trust_pickle, encoder if is_rllib_checkpoint else None)
        return build_result(path.name, [run])
    if not path.exists():
        return read_result(_leaderboard_file(str(source), agent))
    if not path.is_dir():
        return read_result(path)
    if (path / BENCHMARK_RESULTS).exists():
        return read_result(path / BENCHMARK_RESULTS)
    return _pool_repeated_runs(path)


def _is_checkpoint(path: Path) -> bool:
    """Returns whether the path stands for saved weights that have no results yet."""
    folder = resolve_checkpoint(path)
    checkpoint_files = CONSTRUCTOR, OLD_STACK_STATE, f"{POLICY_FOLDER}/{SETTINGS}"
    return not (folder / MARKER).exists() and any((folder / name).exists() for name in checkpoint_files)


def _leaderboard_file(name: str, agent: Result | None) -> Path:
    """Returns the file of a leaderboard row: `paper-best`, say, or just `best` on the track of `agent`."""
    files = {path.stem: path for path in LEADERBOARD.glob("*.json")}
    track = agent["track"]["name"] if agent and agent["track"] else ""
    if path := files.get(name) or files.get(f"{track}-{name}"):
        return path
    baselines = _baseline_names(agent) if agent else []
    known = ", ".join([*baselines, *sorted(files)])
    raise InputError(f"{name}: no such file or folder, nor one of these names: {known}")


def _pool_repeated_runs(folder: Path) -> Result:
    """Returns one result for the runs under a folder. Raises `InputError` if they are not repeats."""
    runs = list(map(read_finished_run, find_runs([folder])))
    options_by_task = {run["figures"]["name"]: run["options"] for run in runs}
    for run in runs:
        expected = options_by_task[run["figures"]["name"]]
        for name, value in run["options"].items():
            if name not in INCIDENTAL_OPTIONS and expected.get(name, value) != value:
                raise InputError(
                    f"the runs under {folder} differ in {name}, so they are not repeats of one agent"
                )
    return build_result(folder.resolve().name, runs)


def _matching_tasks(first: Result, second: Result) -> dict[str, str]:
    """Maps the name of each shared task in the first result to its name in the second.

    If each has one task, those match whatever their names, since a corpus may be named in two ways.
    """
    if family_named(first["env"]) is not family_named(second["env"]):
        raise InputError("the two are agents of different environments")
    if len(first["tasks"]) == len(second["tasks"]) == 1:
        return dict(zip(first["tasks"], second["tasks"], strict=True))
    shared = {name: name for name in first["tasks"] if name in second["tasks"]}
    if not shared:
        raise InputError(
            f"the two share no task: {'; '.join(first['tasks'])}, against {'; '.join(second['tasks'])}"
        )
    return shared


def _on_tasks_of(agent: Result, result: Result) -> Result:
    """Returns only those tasks of `result` that `agent` played, under the names that they have in `agent`."""
    names = _matching_tasks(agent, result)
    return {"tasks": {name: result["tasks"][name_in_result] for name, name_in_result in names.items()}}


def _warn_of_different_rules(env: str, task: Json, rival_task: Json) -> None:
    """Warns if two agents' episode options differ, other than those that every evaluation overrides."""
    rules = family_named(env).episode_options
    options = task["options"] or {}
    rival_options = rival_task["options"] or {}
    rule_names = rules.model_fields.keys() - rules.for_scoring.keys()
    shared_names = rule_names & options.keys() & rival_options.keys()
    if differing := sorted(name for name in shared_names if options[name] != rival_options[name]):
        warn(
            f"the two played under different rules ({', '.join(differing)}), so their returns do not compare"
        )
