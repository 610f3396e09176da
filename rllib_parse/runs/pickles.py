"""Checks, restores and upgrades RLlib's checkpoints.

They are pickles, which can run any code. Unless the user trusts them, they may hold only plain data.
"""

import io
import json
import pickle
import re
import shutil
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_parse import migrations
from rllib_parse.core.run_files import (
    CONSTRUCTOR,
    OLD_STACK_POLICY,
    OLD_STACK_STATE,
    POLICY_FOLDER,
    SETTINGS,
    load_trusted_pickle,
)
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, output_folder, reading
from rllib_parse.utils.types import Json, Settings

if TYPE_CHECKING:
    from rllib_parse.rllib.algorithm import ParsingAlgorithm

# The only globals that an untrusted pickle may name, as (module, name).
PLAIN_DATA = {
    *(("builtins", name) for name in ("int", "float", "list")),
    *(("collections", name) for name in ("OrderedDict", "defaultdict", "deque")),
    *(("numpy", name) for name in ("dtype", "ndarray")),
    *(("numpy._core.multiarray", name) for name in ("_reconstruct", "scalar")),
    ("numpy._core.numeric", "_frombuffer"),
}
# ModelV2's files mix their state with their configuration. Classes from these packages become placeholders.
OLD_STACK_PACKAGES = ("ray.rllib", "rllib_parse", "gymnasium", "packaging")
# What is restored from the state of a ModelV2 policy, and from that of its algorithm.
OLD_STACK_POLICY_KEYS = (
    "weights",
    "global_timestep",
    "num_grad_updates",
    "_optimizer_variables",
    "_exploration_state",
    "current_kl_coeff",
)
OLD_STACK_ALGORITHM_KEYS = ("counters", "training_iteration", "local_replay_buffer")
# Matches a dotted name, a path, or RLlib's settings for environment variables.
MAY_NAME_CODE = re.compile(r"[A-Za-z_]\.[A-Za-z_]|\\|/|environs")


def _untrusted(path: object, cause: str) -> InputError:
    return InputError(
        f"{path}: {cause}, so it could run any code. If you trust its maker, add --trust-pickle"
    )


class _Placeholder:
    """Stands in for a class that a pickle names, and discards its arguments and its state."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _DataUnpickler(pickle.Unpickler):
    """Loads only `PLAIN_DATA`. Classes from `skipped_packages` become placeholders. Others are refused."""

    def __init__(self, data: bytes, path: Path, skipped_packages: tuple[str, ...]) -> None:
        super().__init__(io.BytesIO(data))
        self.path = path
        self.skipped_packages = skipped_packages

    def find_class(self, module: str, name: str) -> object:
        if (module, name) in PLAIN_DATA:
            return super().find_class(module, name)
        if any(f"{module}.".startswith(f"{package}.") for package in self.skipped_packages):
            return type("Placeholder", (_Placeholder,), {})  # A new class, since a pickle can alter it.
        raise _untrusted(self.path, f"this pickle names {module}.{name}, which is more than data")


def _load_plain_data(path: Path, skipped_packages: tuple[str, ...] = ()) -> Any:
    with reading(path) as data:
        return _DataUnpickler(data, path, skipped_packages).load()


def check_checkpoint(folder: Path, trust_pickle: bool = False) -> None:
    """Raises `InputError` if a file that restoring reads is damaged or, unless trusted, is more than data."""
    old_stack_files = []
    if (folder / OLD_STACK_POLICY).exists():
        old_stack_files = [folder / OLD_STACK_STATE, folder / OLD_STACK_POLICY]
    for path in sorted(_files_under(folder)):
        name = _normalized_name(path.name)
        # A run is built from its options, so resuming never reads the constructors.
        if name == CONSTRUCTOR:
            continue
        if name.endswith(".pkl") and trust_pickle:
            load_trusted_pickle(path)
        elif name.endswith(".pkl"):
            _load_plain_data(path, OLD_STACK_PACKAGES if path in old_stack_files else ())
        elif name.endswith((".msgpack", ".msgpck")) and not trust_pickle:
            raise _untrusted(path, "RLlib's msgpack can hold pickles")


def _normalized_name(name: str) -> str:
    """Returns the plain name that also opens this file on macOS or Windows, which ignore case and more."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(". ")


def _files_under(folder: Path) -> Iterator[Path]:
    """Yields every file under a folder, and refuses a link to a folder, which RLlib would follow."""
    for path in folder.iterdir():
        if not path.is_dir():
            yield path
        elif path.is_symlink():
            raise InputError(f"{path}: a checkpoint may not hold a link to a folder")
        else:
            yield from _files_under(path)


def restore(algorithm: "ParsingAlgorithm", folder: Path, trust_pickle: bool = False) -> None:
    """Checks a checkpoint, and loads its state into an algorithm that was built from the run's options."""
    check_checkpoint(folder, trust_pickle)
    if not algorithm.config.enable_rl_module_and_learner:
        _restore_old_stack(algorithm, folder, trust_pickle)
    elif (folder / OLD_STACK_POLICY).exists() and not trust_pickle:  # It was checked less strictly.
        raise _untrusted(folder, "this is a checkpoint of the other stack")
    else:
        algorithm.load_checkpoint(str(folder.resolve()))


def _restore_old_stack(algorithm: "ParsingAlgorithm", folder: Path, trust_pickle: bool) -> None:
    """Restores only the state of a ModelV2 algorithm.

    RLlib's restoring would also act on the stored configuration, which can name any code.
    """
    stored_algorithm, stored_policy = (
        load_trusted_pickle(folder / name)
        if trust_pickle
        else _load_plain_data(folder / name, OLD_STACK_PACKAGES)
        for name in (OLD_STACK_STATE, OLD_STACK_POLICY)
    )
    if "local_replay_buffer" in stored_algorithm and not trust_pickle:
        raise _untrusted(folder / OLD_STACK_STATE, "its replay buffer is made of objects")
    policy_state = {key: stored_policy[key] for key in OLD_STACK_POLICY_KEYS if key in stored_policy}
    algorithm.env_runner_group.foreach_env_runner(
        lambda runner: runner.get_policy().set_state(dict(policy_state))
    )
    algorithm.__setstate__(
        {key: stored_algorithm[key] for key in OLD_STACK_ALGORITHM_KEYS if key in stored_algorithm}
    )
    algorithm._restore_extra_files(folder)


def check_stored_options(stored: Settings, overrides: Settings, folder: object) -> None:
    """Raises `InputError` if stored `algo_options`, a run's or a stage's, may name code or a file.

    RLlib imports and calls what some of its settings name. Settings that the user repeats in `overrides` are
    trusted. `stored` has not been validated, so a value may still be the text of a flag.
    """
    suspects = []
    algo_options, curriculum = stored.get("algo_options"), stored.get("curriculum")
    if algo_options and algo_options != overrides.get("algo_options"):
        suspects.append(algo_options)
    if curriculum and curriculum != overrides.get("curriculum"):
        stages = [curriculum] if isinstance(curriculum, str) else curriculum
        suspects += [stage.get("algo_options") if isinstance(stage, dict) else stage for stage in stages]
    if any(MAY_NAME_CODE.search(str(suspect)) for suspect in suspects):
        raise _untrusted(folder, "its algo_options may name a module or a file")


def upgrade_checkpoint(checkpoint: StrPath, out: StrPath) -> Path:
    """Writes a copy of an older release's checkpoint that RLlib's `from_checkpoint` opens.

    As RLlib does, it runs whatever code the checkpoint's pickles name, so use it only on files you trust.

    Args:
        checkpoint: The checkpoint's folder, which is left as it is.
        out: The folder of the copy.

    Returns:
        The path of the copy.

    Raises:
        InputError: If `out` exists, or a file of the checkpoint is damaged.
    """
    from ray import cloudpickle

    source, target = Path(checkpoint).expanduser(), output_folder(out)
    if target.exists():
        raise InputError(f"{target} exists already. Give a new folder")
    with atomically(target) as scratch:
        shutil.copytree(source, scratch)
        for path in scratch.rglob("*.pkl"):
            contents = load_trusted_pickle(source / path.relative_to(scratch))
            if path == scratch / CONSTRUCTOR and (source / POLICY_FOLDER).exists():
                _upgrade_constructor(contents, json.loads((source / POLICY_FOLDER / SETTINGS).read_bytes()))
            path.write_bytes(cloudpickle.dumps(contents))
    return target


def _upgrade_constructor(constructor: Json, policy_settings: Json) -> None:
    """Updates a checkpoint's stored class and configuration, in place, to those of this release."""
    from rllib_parse.rllib.algorithms.restarts import Restarts, RestartsConfig

    (config,), _ = constructor["ctor_args_and_kwargs"]
    config["_model_config"] = {
        **(config["_model_config"] or {}),
        **migrations.model_options(policy_settings["model"]),
    }
    if migrations.had_restarts(config) and config["class"] is not RestartsConfig:
        if "clip_param" not in config:
            config["num_epochs"] = 0
        constructor["class"], config["class"] = Restarts, RestartsConfig
    _reset_unused_settings(config)


def _reset_unused_settings(state: Settings) -> None:
    """Deletes RLlib settings that older releases accepted and ignored, since they are now refused."""
    from rllib_parse.rllib.array_config import ArrayConfig
    from rllib_parse.rllib.rllib_settings import unused_settings

    if issubclass(state["class"], ArrayConfig):
        for name, _ in list(unused_settings(ArrayConfig.from_state(dict(state)), ArrayConfig())):
            del state[name]
