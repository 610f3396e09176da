"""Converts what older releases stored into the current form. No other file knows an older format.

The functions work on values that have been read, and change no file. Format 1 is that of release 0.1.0.
Users' configurations carry no version, so old options are recognised by what they hold, and migrating current
options changes nothing.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.types import Json, Settings

StoredOptions = Mapping[str, Any]
FileReader = Callable[[str], bytes]  # Takes a path within a sweep's folder.


class EncoderOption(NamedTuple):
    """An option that format 1 listed for every model, although only some encoders have it."""

    default: object
    encoders: tuple[str, ...]


BOUNDARY_ENCODERS = ("boundary", "hierarchy", "messages")
EDGE_ENCODERS = ("rnn", "gru", "lstm", "birnn", "bigru", "bilstm", "attention")
ENCODER_OPTIONS = {
    "inputs": EncoderOption("cues", EDGE_ENCODERS),
    "without_cues": EncoderOption([], BOUNDARY_ENCODERS),
    "rule_dropout": EncoderOption(0.0, BOUNDARY_ENCODERS),
    "peers": EncoderOption(False, BOUNDARY_ENCODERS),
    "peek": EncoderOption(0.0, ("reader",)),
    "deep": EncoderOption(False, ("reader",)),
}
# Removed options, each with the value that training now always uses. They changed only how a model learnt.
REMOVED_OPTIONS = {"rule_noise": 0, "ppo_fraction": 0, "lessons_per_episode": 64, "search_entropy": 0.3}
# Once options of A2C and PPO, and now of the algorithm `restarts`.
RESTART_OPTIONS = "searches", "search_fraction", "search_length", "settle_fraction", "settle_length"
# The settings with which `restarts` learns as PPO or A2C did.
PPO_DEFAULTS = {"envs_per_runner": 32, "batch_size": 256, "epochs": 3}
A2C_DEFAULTS = {"epochs": 0, "clip": 0.2}
# PPO's options, which hindsight accepted and never used.
HINDSIGHT_IGNORED = "gamma", "td_lambda", "value_coeff", "entropy_coeff", "epochs", "clip", "samples"
# By family, the options of another family that the earliest runs also listed.
FOREIGN_OPTIONS = {
    "chart": ("labels",),
    "dependency": (
        "height",
        "max_height",
        "max_words",
        "roots",
        "first_child",
        "adjuncts",
        "keep_punctuation",
        "strip_function_tags",
        "strict",
        "max_depth",
        "grammar",
        "grammar_from",
        "factored",
        "vectors",
        "end",
        "target",
        "reading",
        "word_budget",
        "reward_parse",
        "reward_useful",
        "reward_useless",
        "max_forest",
    ),
}
# A run's stored configuration lists every option, so it has these. A user's file seldom has them all.
ALWAYS_LISTED = {"algo", "corpus", "address"}
# Options that were added after a run's configuration was stored, with the value that such a run had.
IMPLIED_OPTIONS: Settings = {
    "dropout": 0.0,
    "curriculum": [],
    "workers": 0,
    "overlap": False,
    "device": "auto",
    "fold_count": 5,
    "test": True,
    "wait_minutes": 20.0,
    "keep_checkpoints": 2,
    "validation_sample": 0,
}
IMPLIED_FAMILY_OPTIONS: dict[str, Settings] = {
    "chart": {
        "grammar_from": "all",
        "factored": False,
        "target": "forest",
        "reading": "free",
        "word_budget": 100,
        "oracle": True,
        "invented": 0,
        "novelty": 0.5,
        "actions": "select",
    },
    "dependency": {"morphology": False, "raw_text": False, "pretrained": None, "crossing": False},
    "agenda": {"unrestricted": False},
}


def model_options(stored: StoredOptions, is_whole: bool = True) -> Settings:
    """Migrates a model's options, which may stand alone or among others.

    `is_whole` means that `stored` lists every option that the model had. A built-in encoder then gets the
    defaults of the options that it lacks, and loses those that belong to other encoders.
    """
    values = _without(stored, REMOVED_OPTIONS)
    if values.get("encoder") == "deep-reader":
        values |= {"encoder": "reader", "deep": True}
    counts_words = values.pop("count_words", None)
    if counts_words is not None and counts_words != values.get("peers", False):
        values["stored_word_count"] = counts_words
    if is_whole and "encoder" in values and ":" not in values["encoder"]:
        for name, option in ENCODER_OPTIONS.items():
            if values["encoder"] in option.encoders:
                values.setdefault(name, option.default)
            else:
                values.pop(name, None)
    return values


def options(stored: StoredOptions) -> Settings:
    """Migrates the options of a run, a result file, a sweep or a user's configuration."""
    is_whole = stored.keys() >= ALWAYS_LISTED and "checkpoint_seconds" in stored
    values = model_options(_complete_run_options(stored) if is_whole else stored, is_whole)
    stages = values.get("curriculum")
    if not isinstance(stages, list) or not all(isinstance(stage, dict) for stage in stages):
        return _algorithm_options(values, [])
    values = _algorithm_options(values, [stage for stage in stages if "algo" not in stage])
    stages = [_without(stage, REMOVED_OPTIONS) for stage in stages]
    curriculum = [_algorithm_options(stage, []) if "algo" in stage else stage for stage in stages]
    return values | {"curriculum": curriculum}


def _complete_run_options(stored: StoredOptions) -> Settings:
    """Returns a run's stored options with the implied ones added, and those that never applied removed."""
    values = dict(stored)
    env = values.setdefault("env", "chart")
    values = (
        IMPLIED_OPTIONS | IMPLIED_FAMILY_OPTIONS.get(env, {}) | _without(values, FOREIGN_OPTIONS.get(env, ()))
    )
    algo = values["algo"]
    if algo == "tabular":
        values["encoder"] = "table"
    if algo in ("a2c", "ppo") and values.get("api_stack") != "modelv2":
        values["samples"] = values.get("samples") or 0
    if algo == "hindsight":
        values.setdefault("sequence_length", 1)
    if algo in ("dagger", "lols"):
        values.setdefault("easy_share", 1.0)
        if env == "translation":
            values.pop("entropy_coeff", None)
    return values


def _algorithm_options(values: Settings, stages: list[Settings]) -> Settings:
    """Turns A2C or PPO with restarts into the algorithm `restarts`, and drops options that had no effect.

    `stages` are those of the curriculum that use the same algorithm, any of which may have had restarts.
    """
    # PPO was the default algorithm of the one family that restarts were for.
    algo = str(values.get("algo", "ppo")).lower()
    if algo == "hindsight":
        return _without(values, (*HINDSIGHT_IGNORED, *RESTART_OPTIONS))
    if not any(map(had_restarts, [values, *stages])):
        if algo == "restarts" or "algo" not in values:
            return values
        return _without(values, RESTART_OPTIONS)
    if algo not in ("a2c", "ppo"):
        return values
    defaults = PPO_DEFAULTS if algo == "ppo" else A2C_DEFAULTS
    explicit = {name: value for name, value in values.items() if value is not None}
    return values | defaults | explicit | {"algo": "restarts"}


def had_restarts(values: StoredOptions) -> bool:
    """Returns whether these options of A2C or PPO turned restarts on."""
    return bool(values.get("searches") or values.get("settle_fraction"))


def _without(values: StoredOptions, names: Collection[str]) -> Settings:
    return {name: value for name, value in values.items() if name not in names}


def configuration(path: Path, values: StoredOptions) -> Settings:
    """Migrates a configuration file's options for training, and warns of any removed option that it sets."""
    for name, current_value in REMOVED_OPTIONS.items():
        if values.get(name) not in (None, current_value):
            warn(f"{path}: the option {name!r} has been removed, so training goes on without it")
    is_old_sweep_winner = path.name == "best.yaml" and path.with_name("trials_path.txt").exists()
    if is_old_sweep_winner:
        values = {**former_defaults(values), **values}
    return options(values)


def former_defaults(values: StoredOptions) -> Settings:
    """Returns the old defaults of the options that `values` leave out and whose defaults have changed.

    Those are the encoder and its size, both of which sweeps now record.
    """
    is_neural_chart = values.get("env", "chart") == "chart" and values.get("algo") != "tabular"
    return _without({"encoder": "gru", "hidden_size": 256}, values) if is_neural_chart else {}


def resolve_cases(
    path: Path,
    values: Settings,
    agrees: Callable[[Settings], bool],
    overridden: Callable[[Settings, Settings], Settings],
) -> Settings:
    """Resolves the `cases` that a configuration file could have, and removes that key from `values`.

    Each case has further options and a condition, `when`. The first case whose condition `agrees` with the
    run is merged into the file's options with `overridden`.
    """
    cases = values.pop("cases", None)
    if cases is None:
        return values
    if not isinstance(cases, list) or not all(
        isinstance(case, dict) and isinstance(case.get("when"), dict) for case in cases
    ):
        raise InputError(f"{path}: 'cases' must be a list, with a mapping under 'when' in each")
    for case in cases:
        if agrees(case["when"]):
            return overridden(values, case["when"] | _without(case, ["when"]))
    raise InputError(f"{path} has no case for these options")


def result_file(result: Json) -> Json:
    """Migrates the options in a result file, and fills in `cues` for a user's encoder."""
    tasks = {
        name: task | {"options": task["options"] and options(task["options"])}
        for name, task in result["tasks"].items()
    }
    first_options: Settings = next((task["options"] for task in tasks.values() if task["options"]), {})
    if result.get("cues") is None and ":" in first_options.get("encoder", ""):
        result = result | {"cues": outside_encoder_had_cues(first_options)}
    return result | {"tasks": tasks}


def outside_encoder_had_cues(options: StoredOptions) -> bool:
    """Returns whether a user's encoder was given cues, which older results did not record.

    Only a `ChartEncoder` could be, through its option `inputs`.
    """
    return options.get("inputs") == "cues"


def algorithm_state(state: Json) -> None:
    """Renames, in place, the old keys of the algorithm state that RLlib has read from a checkpoint."""
    for old, new in (("searched", "restarts"), ("lessons", "labelled")):
        if old in state:
            state[new] = state.pop(old)


def has_truncated_table_keys(policy_settings: Json) -> bool:
    """Returns whether a checkpoint is of a look-up table whose learner state kept only half of each key.

    The policy that was saved beside that state has the keys whole.
    """
    return policy_settings["format_version"] == 1 and policy_settings["model"]["encoder"] == "table"


def pickled_name(module: str, name: str) -> tuple[str, str]:
    """Returns the current module and name of a pickled class. Old pickles named ours by their files."""
    if module.startswith("rllib_parse."):
        return "rllib_parse", name.replace("_KeepEpisodes", "KeepEpisodes")
    return module, name


def search_record(files: Collection[str], read: FileReader, plan: StoredOptions) -> Json | None:
    """Rebuilds the record of an old sweep, which kept only Tune's files, or returns None if it has none.

    It reads only Tune's JSON, and never opens the pickles that are embedded in that.
    """
    state_files = [file for file in files if re.fullmatch(r"experiment_state-[^/]*\.json", file)]
    if not state_files:
        return None
    latest_state = json.loads(read(max(state_files)))
    trials = [(json.loads(trial), json.loads(progress)) for trial, progress in latest_state["trial_data"]]
    trials.sort(key=lambda pair: int(pair[0]["experiment_tag"].partition("_")[0]))
    records = [_trial_record(trial, progress["last_result"], files, read) for trial, progress in trials]
    return {"defaults": former_defaults(plan), "trials": records}


def _trial_record(trial: Json, last_result: Json, files: Collection[str], read: FileReader) -> Json:
    """Returns one trial's settings, status and history, and its last checkpoint if it has one."""
    name = trial["relative_logdir"]
    results_file = f"{name}/result.json"
    lines = read(results_file).split(b"\n")[:-1] if results_file in files else []
    # The file of results may lag behind Tune's state, or repeat a stage that was run twice.
    rows = {row["steps"]: row for row in [*map(json.loads, lines), last_result] if "steps" in row}
    history = [row for steps, row in sorted(rows.items()) if steps <= last_result.get("steps", 0)]
    status = _trial_status(trial, last_result, files, read)
    record = {"name": name, "settings": trial["config"], "status": status, "history": history}

    counters_pattern = rf"{re.escape(name)}/checkpoint_\d+/counters\.json"
    counters_files = [file for file in files if re.fullmatch(counters_pattern, file)]
    if counters_files:
        latest = max(counters_files)
        saved_steps = json.loads(read(latest))["steps"]
        record["checkpoint"] = latest.removesuffix("/counters.json")
        record["saved_stages"] = sum(row["steps"] <= saved_steps for row in history)
    return record


def _trial_status(trial: Json, last_result: Json, files: Collection[str], read: FileReader) -> str:
    """Returns "complete", "stopped", "running", or "failed: " and the last line of the trial's error."""
    if trial["status"] == "TERMINATED":
        return "complete" if last_result.get("complete") else "stopped"
    if trial["status"] != "ERROR":
        return "running"
    error_file = f"{trial['relative_logdir']}/error.txt"
    lines = read(error_file).strip().splitlines() if error_file in files else []
    cause = lines[-1].decode()[:300] if lines else "the cause is lost"
    return f"failed: {cause}"
