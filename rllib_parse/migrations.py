"""All that knows an older stored format. Each function returns today's form, and changes no file.

Format 1 is that of release 0.1.0. Users' configurations carry no version, so options are known by what they
hold, and migrating today's options changes nothing.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from rllib_parse.utils.errors import InputError, warn

Values = dict[str, Any]

BOUNDARY = ("boundary", "hierarchy", "messages")
OVER_EDGES = ("rnn", "gru", "lstm", "birnn", "bigru", "bilstm", "attention")
# Format 1 listed these for every model. Each has its default, and the encoders that use it.
ENCODER_OPTIONS: dict[str, tuple[object, tuple[str, ...]]] = {
    "inputs": ("cues", OVER_EDGES),
    "without_cues": ([], BOUNDARY),
    "rule_dropout": (0.0, BOUNDARY),
    "peers": (False, BOUNDARY),
    "peek": (0.0, ("reader",)),
    "deep": (False, ("reader",)),
}
# They changed only how a model learnt. Each has the value that training now always has.
REMOVED = {"rule_noise": 0, "ppo_fraction": 0, "lessons_per_episode": 64, "search_entropy": 0.3}
RESTART_OPTIONS = "searches", "search_fraction", "search_length", "settle_fraction", "settle_length"
PPO_DEFAULTS = {"envs_per_runner": 32, "batch_size": 256, "epochs": 3}
A2C_DEFAULTS = {"epochs": 0, "clip": 0.2}
HINDSIGHT_IGNORED = "gamma", "td_lambda", "value_coeff", "entropy_coeff", "epochs", "clip", "samples"
# The first runs listed the chart's options in a dependency run, and `labels` in a chart run.
CHART_OPTIONS = (
    *("height", "max_height", "max_words", "roots", "first_child", "adjuncts", "keep_punctuation"),
    *("strip_function_tags", "strict", "max_depth", "grammar", "grammar_from", "factored", "vectors", "end"),
    *("target", "reading", "word_budget", "reward_parse", "reward_useful", "reward_useless", "max_forest"),
)
ALWAYS_LISTED = {"algo", "corpus", "address"}  # In a run's configuration, which lists every option.
# What such a list may lack, with the value that the run then had.
IMPLIED: dict[str | None, Values] = {
    None: {
        "dropout": 0.0,
        "curriculum": [],
        "workers": 0,
        "overlap": False,
        "device": "auto",
        "fold_count": 5,
        "test": True,
        "wait_minutes": 20.0,
        "keep_checkpoints": 2,
    },
    "chart": {"grammar_from": "all", "factored": False, "target": "forest", "reading": "free"}
    | {"word_budget": 100, "oracle": True, "invented": 0, "novelty": 0.5},
    "dependency": {"morphology": False},
    "agenda": {"unrestricted": False},
}


def model_options(stored: Mapping[str, Any], is_whole: bool = True) -> Values:
    """A model's options, alone or among others. If `is_whole`, they are all that the model had."""
    values = {name: value for name, value in stored.items() if name not in REMOVED}
    if values.get("encoder") == "deep-reader":
        values |= {"encoder": "reader", "deep": True}
    counts_words = values.pop("count_words", None)
    if counts_words is not None and counts_words != values.get("peers", False):
        values["stored_word_count"] = counts_words
    if is_whole and ":" not in values.get("encoder", ":"):
        for name, (default, users) in ENCODER_OPTIONS.items():
            values.setdefault(name, default) if values["encoder"] in users else values.pop(name, None)
    return values


def options(stored: Mapping[str, Any]) -> Values:
    """Those of a run, a result file, a sweep or a user's file."""
    values, is_whole = dict(stored), stored.keys() >= ALWAYS_LISTED and "checkpoint_seconds" in stored
    if is_whole:
        env = values.setdefault("env", "chart")
        foreign = {"chart": ["labels"], "dependency": CHART_OPTIONS}.get(env, ())
        values = IMPLIED[None] | IMPLIED.get(env, {}) | _without(values, foreign)
        values |= {"encoder": "table"} if values["algo"] == "tabular" else {}
        if values["algo"] in ("a2c", "ppo") and values.get("api_stack") != "modelv2":
            values["samples"] = values.get("samples") or 0
        if values["algo"] in ("dagger", "lols"):
            values.setdefault("easy_share", 1.0)
            if env == "translation":
                values.pop("entropy_coeff", None)
    values = model_options(values, is_whole)
    stages = values.get("curriculum")
    if not isinstance(stages, list) or not all(isinstance(stage, dict) for stage in stages):
        return _algorithm_options(values, [])
    values = _algorithm_options(values, [stage for stage in stages if "algo" not in stage])
    own = [_without(stage, REMOVED) for stage in stages]
    return values | ({"curriculum": [_algorithm_options(one, []) if "algo" in one else one for one in own]})


def _algorithm_options(values: Values, stages: list[Values]) -> Values:
    """Restarts were options of A2C and PPO, and hindsight had PPO's."""
    algo = str(values.get("algo", "ppo")).lower()  # PPO is the default of the one family with such a reward.
    if algo == "hindsight":
        return _without(values, (*HINDSIGHT_IGNORED, *RESTART_OPTIONS))
    if not any(map(had_restarts, [values, *stages])):
        return values if algo == "restarts" or "algo" not in values else _without(values, RESTART_OPTIONS)
    if algo not in ("a2c", "ppo"):
        return values
    listed = {name: value for name, value in values.items() if value is not None}
    return values | (PPO_DEFAULTS if algo == "ppo" else A2C_DEFAULTS) | listed | {"algo": "restarts"}


def had_restarts(values: Mapping[str, Any]) -> bool:
    return bool(values.get("searches") or values.get("settle_fraction"))


def _without(values: Mapping[str, Any], names: Collection[str]) -> Values:
    return {name: value for name, value in values.items() if name not in names}


def configuration(path: Path, values: Mapping[str, Any]) -> Values:
    """A file's options, for training. It warns of what training no longer does."""
    for name, usual in REMOVED.items():
        if values.get(name) not in (None, usual):
            warn(f"{path}: the option {name!r} has been removed, so training goes on without it")
    is_winner = path.name == "best.yaml" and path.with_name("trials_path.txt").exists()
    return options((former_defaults(values) if is_winner else {}) | dict(values))


def former_defaults(values: Mapping[str, Any]) -> Values:
    """What these options left to defaults that have changed since. Today's sweeps write both down."""
    is_neural_chart = values.get("env", "chart") == "chart" and values.get("algo") != "tabular"
    return _without({"encoder": "gru", "hidden_size": 256}, values) if is_neural_chart else {}


def without_cases(
    path: Path,
    values: Values,
    agrees: Callable[[Values], bool],
    overridden: Callable[[Values, Values], Values],
) -> Values:
    """A file could end in `cases`: further options, of which the first whose `when` `agrees` applied."""
    if (cases := values.pop("cases", None)) is None:
        return values
    if not (
        isinstance(cases, list)
        and all(isinstance(c, dict) and isinstance(c.get("when"), dict) for c in cases)
    ):
        raise InputError(f"{path}: 'cases' must be a list, with a mapping under 'when' in each")
    for case in cases:
        if agrees(case["when"]):
            return overridden(values, case["when"] | _without(case, ["when"]))
    raise InputError(f"{path} has no case for these options")


def result_file(result: Values) -> Values:
    tasks = result["tasks"].items()
    own = {name: task | {"options": task["options"] and options(task["options"])} for name, task in tasks}
    options_used: Values = next((task["options"] for task in own.values() if task["options"]), {})
    if result.get("cues") is None and ":" in options_used.get("encoder", ""):
        result = result | {"cues": outside_encoder_had_cues(options_used)}
    return result | {"tasks": own}


def outside_encoder_had_cues(options: Mapping[str, Any]) -> bool:
    """Results did not say this of a user's encoder. Only a `ChartEncoder` has `inputs`, and so cues."""
    return options.get("inputs") == "cues"


def algorithm_state(state: Values) -> None:
    """Renames the keys of what RLlib has read from a checkpoint."""
    for old, new in (("searched", "restarts"), ("lessons", "labelled")):
        if old in state:
            state[new] = state.pop(old)


def has_cut_table_keys(policy_settings: Mapping[str, Any]) -> bool:
    """A look-up table's learner state had half of each key. The policy beside it has them whole."""
    return policy_settings["format_version"] == 1 and policy_settings["model"]["encoder"] == "table"


def pickled_name(module: str, name: str) -> tuple[str, str]:
    """Pickles named our classes by their files."""
    if module.startswith("rllib_parse."):
        return "rllib_parse", name.replace("_KeepEpisodes", "KeepEpisodes")
    return module, name


def search_record(
    files: Collection[str], read: Callable[[str], bytes], plan: Mapping[str, Any]
) -> Values | None:
    """A sweep kept only Tune's own files. This reads their JSON, and leaves the pickles in it unopened."""
    if not (states := [name for name in files if re.fullmatch(r"experiment_state-[^/]*\.json", name)]):
        return None
    pairs = [tuple(map(json.loads, pair)) for pair in json.loads(read(max(states)))["trial_data"]]
    pairs.sort(key=lambda pair: int(pair[0]["experiment_tag"].partition("_")[0]))
    trials = [_trial_record(trial, progress["last_result"], files, read) for trial, progress in pairs]
    return {"defaults": former_defaults(plan), "trials": trials}


def _trial_record(
    trial: Values, last: Values, files: Collection[str], read: Callable[[str], bytes]
) -> Values:
    name = trial["relative_logdir"]
    lines = read(f"{name}/result.json").split(b"\n")[:-1] if f"{name}/result.json" in files else []
    # The file of results may lag behind Tune's own record, or repeat a resumed stage.
    rows = {row["steps"]: row for row in [*map(json.loads, lines), last] if "steps" in row}
    history = [row for steps, row in sorted(rows.items()) if steps <= last.get("steps", 0)]
    status = {"TERMINATED": "complete" if last.get("complete") else "stopped"}.get(trial["status"], "running")
    if trial["status"] == "ERROR":
        lines = read(f"{name}/error.txt").strip().splitlines() if f"{name}/error.txt" in files else []
        status = f"failed: {lines[-1].decode()[:300] if lines else 'the cause is lost'}"
    record = {"name": name, "settings": trial["config"], "status": status, "history": history}
    if saved := [
        one for one in files if re.fullmatch(rf"{re.escape(name)}/checkpoint_\d+/counters\.json", one)
    ]:
        steps = json.loads(read(max(saved)))["steps"]
        stages = sum(row["steps"] <= steps for row in history)
        return record | {"checkpoint": max(saved).removesuffix("/counters.json"), "saved_stages": stages}
    return record
