"""Opens and evaluates whatever training has saved. Nothing here starts Ray, and only a pickle imports it."""

import pickle
from pathlib import Path
from typing import Any

from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath, naming, reading
from rllib_parse.evaluation.agents import evaluate_policy
from rllib_parse.models.export import with_corpus
from rllib_parse.models.policy import Policy, find_policy, load_policy
from rllib_parse.models.weights import load_weights
from rllib_parse.training.runs.folder import FINAL_RUNS, RunFolder

CONSTRUCTOR, MODULE = "class_and_ctor_args.pkl", "learner_group/learner/rl_module/default_policy"
OLD_STACK_STATE, OLD_STACK_POLICY = "algorithm_state.pkl", "policies/default_policy/policy_state.pkl"


def evaluate(
    path: StrPath,
    split: str = "test",
    *,
    corpus: object = None,
    trust_pickle: bool = False,
    per_sentence: bool = False,
    encoding: str | None = None,
) -> dict[str, Any]:
    """The results of a run, a checkpoint or an export. An export needs its `corpus`."""
    folder = Path(path).expanduser()
    folder = min((folder / FINAL_RUNS).glob("seed*"), default=folder)  # A sweep stands for its winner.
    policy = open_policy(folder, trust_pickle)
    if corpus:
        policy = with_corpus(policy, folder, corpus, encoding)
    elif not policy.task.examples:
        raise InputError(f"{folder} holds no trees. Give its corpus ({policy.task.name}) with --corpus")
    return evaluate_policy(policy, split, per_sentence)


def open_policy(folder: Path, trust_pickle: bool = False) -> Policy:
    if (run := RunFolder(folder)).holds_run():
        run.check_format()
    if find_policy(folder) or not any((folder / name).exists() for name in (CONSTRUCTOR, OLD_STACK_STATE)):
        return load_policy(folder)
    if not trust_pickle:
        raise InputError(
            f"{folder} is a plain RLlib checkpoint. It is made of pickles, which can run any code when they "
            "are read. If you trust its maker, add --trust-pickle"
        )
    return _unpickled_policy(folder)


def _unpickled_policy(folder: Path) -> Policy:
    from rllib_parse.training.engine.algorithm import episode_options_of
    from rllib_parse.training.engine.module import model_of, model_options_of

    def unpickled(name: str) -> Any:
        with reading(folder / name) as data:
            return pickle.loads(data)

    with naming(folder):
        if (folder / OLD_STACK_POLICY).exists():
            config, weights = unpickled(OLD_STACK_STATE)["config"], unpickled(OLD_STACK_POLICY)["weights"]
            settings = config["model"]["custom_model_config"]
        else:
            (config,), _ = unpickled(CONSTRUCTOR)["ctor_args_and_kwargs"]
            settings = unpickled(f"{MODULE}/{CONSTRUCTOR}")["ctor_args_and_kwargs"][1]["model_config"]
            weights = unpickled(f"{MODULE}/module_state.pkl")
        model = model_of(settings)
        load_weights(model, weights, prefix="model.")
    episode_options = episode_options_of(config["env_config"], settings["task"].family)
    return Policy(model.eval(), settings["task"], model_options_of(settings), episode_options)
