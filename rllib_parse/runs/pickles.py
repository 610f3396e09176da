"""RLlib's checkpoints are pickles, which can run any code. These read them with care."""

import io
import json
import pickle
import re
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rllib_parse import migrations
from rllib_parse.core.run_files import (
    CONSTRUCTOR,
    OLD_STACK_POLICY,
    OLD_STACK_STATE,
    POLICY_FOLDER,
    SETTINGS,
    unpickled,
)
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, output_folder, reading

PLAIN_DATA = {
    *(("builtins", name) for name in ("int", "float", "list")),
    *(("collections", name) for name in ("OrderedDict", "defaultdict", "deque")),
    *(("numpy", name) for name in ("dtype", "ndarray")),
    *(("numpy._core.multiarray", name) for name in ("_reconstruct", "scalar")),
    ("numpy._core.numeric", "_frombuffer"),
}
# ModelV2's files mix their state with their configuration, whose classes are passed over unopened.
OLD_STACK_SETTINGS = ("ray.rllib", "rllib_parse", "gymnasium", "packaging")
OLD_STACK_KEPT = (
    "weights",
    "global_timestep",
    "num_grad_updates",
    "_optimizer_variables",
    "_exploration_state",
)


def _untrusted(path: object, cause: str) -> InputError:
    return InputError(
        f"{path}: {cause}, so it could run any code. If you trust its maker, add --trust-pickle"
    )


class _Unopened:
    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _DataUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, path: Path, passed_over: tuple[str, ...]) -> None:
        super().__init__(io.BytesIO(data))
        self.path, self.passed_over = path, passed_over

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in PLAIN_DATA:
            return super().find_class(module, name)
        if any(f"{module}.".startswith(f"{package}.") for package in self.passed_over):
            return type("Unopened", (_Unopened,), {})
        raise _untrusted(self.path, f"this pickle names {module}.{name}, which is more than data")


def _data_in(path: Path, passed_over: tuple[str, ...] = ()) -> Any:
    with reading(path) as data:
        return _DataUnpickler(data, path, passed_over).load()


def check_checkpoint(folder: Path, trust_pickle: bool = False) -> None:
    """Refuses one in which anything that restoring reads is more than data, and names a damaged file."""
    has_old_stack = (folder / OLD_STACK_POLICY).exists()
    for path in sorted(_files_under(folder)):
        name = _as_opened(path.name)
        # A run is built from its options, so resuming never reads the constructors.
        if name == CONSTRUCTOR or not name.endswith((".pkl", ".msgpack", ".msgpck")):
            continue
        is_old_stack = has_old_stack and path in (folder / OLD_STACK_STATE, folder / OLD_STACK_POLICY)
        if trust_pickle:
            unpickled(path) if name.endswith(".pkl") else None
        elif not name.endswith(".pkl"):
            raise _untrusted(path, "RLlib's msgpack can hold pickles")
        else:
            _data_in(path, OLD_STACK_SETTINGS * is_old_stack)


def _as_opened(name: str) -> str:
    """Returns the plain name that also opens this file on macOS or Windows, which ignore case and more."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(". ")


def _files_under(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_symlink() and path.is_dir():  # RLlib would follow it.
            raise InputError(f"{path}: a checkpoint may not hold a link to a folder")
        yield from _files_under(path) if path.is_dir() else [path]


def restore(algorithm: Any, folder: Path, trust_pickle: bool = False) -> None:
    """Gives an algorithm that was built from its options the state of a checkpoint."""
    check_checkpoint(folder, trust_pickle)
    if algorithm.config.enable_rl_module_and_learner:
        if not trust_pickle and (folder / OLD_STACK_POLICY).exists():  # It was checked less strictly.
            raise _untrusted(folder, "this is a checkpoint of the other stack")
        algorithm.load_checkpoint(str(folder.resolve()))
        return
    # RLlib's own restoring would also act on the stored configuration, which can name any code.
    state, policy = (
        unpickled(folder / name) if trust_pickle else _data_in(folder / name, OLD_STACK_SETTINGS)
        for name in (OLD_STACK_STATE, OLD_STACK_POLICY)
    )
    if "local_replay_buffer" in state and not trust_pickle:
        raise _untrusted(folder / OLD_STACK_STATE, "its replay buffer is made of objects")
    kept = {name: policy[name] for name in (*OLD_STACK_KEPT, "current_kl_coeff") if name in policy}
    algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.get_policy().set_state(dict(kept)))
    names = state.keys() & {"counters", "training_iteration", "local_replay_buffer"}
    algorithm.__setstate__({name: state[name] for name in names})
    algorithm._restore_ours(folder)


def check_stored_options(stored: Mapping[str, Any], given: Mapping[str, Any], place: object) -> None:
    """RLlib imports and calls what some of its settings name. Those that the user gives again are theirs."""
    for name in ("algo_options", "curriculum"):
        if (own := stored.get(name)) and own != given.get(name):
            parts = [own] if name == "algo_options" or isinstance(own, str) else own
            for part in parts:
                settings = (
                    part.get("algo_options") if name == "curriculum" and isinstance(part, dict) else part
                )
                if re.search(r"[A-Za-z_]\.[A-Za-z_]|\\|/|environs", str(settings)):
                    raise _untrusted(place, "its algo_options may name a module or a file")


def upgrade_checkpoint(checkpoint: StrPath, out: StrPath) -> Path:
    """Writes a copy of an older release's checkpoint that RLlib's `from_checkpoint` opens.

    As RLlib does, it runs whatever the checkpoint's pickles name.
    """
    from ray import cloudpickle

    source, target = Path(checkpoint).expanduser(), output_folder(out)
    if target.exists():
        raise InputError(f"{target} exists already. Give a new folder")
    with atomically(target) as scratch:
        shutil.copytree(source, scratch)
        for path in scratch.rglob("*.pkl"):
            contents = unpickled(source / path.relative_to(scratch))
            if path == scratch / CONSTRUCTOR and (source / POLICY_FOLDER).exists():
                _upgrade_constructor(contents, json.loads((source / POLICY_FOLDER / SETTINGS).read_bytes()))
            path.write_bytes(cloudpickle.dumps(contents))
    return target


def _upgrade_constructor(constructor: dict[str, Any], policy_settings: dict[str, Any]) -> None:
    from rllib_parse.rllib.algorithms.restarts import Restarts, RestartsConfig

    (config,), _ = constructor["ctor_args_and_kwargs"]
    config["_model_config"] = {
        **(config["_model_config"] or {}),
        **migrations.model_options(policy_settings["model"]),
    }
    if migrations.had_restarts(config) and config["class"] is not RestartsConfig:
        config["num_epochs"] *= "clip_param" in config
        constructor["class"], config["class"] = Restarts, RestartsConfig
    _reset_unused_settings(config)


def _reset_unused_settings(state: dict[str, Any]) -> None:
    """Older releases took and ignored some of RLlib's settings, which are now refused."""
    from rllib_parse.rllib.array_config import ArrayConfig
    from rllib_parse.rllib.rllib_settings import unused_settings

    if issubclass(state["class"], ArrayConfig):
        for name, _ in list(unused_settings(ArrayConfig.from_state(dict(state)), ArrayConfig())):
            del state[name]
