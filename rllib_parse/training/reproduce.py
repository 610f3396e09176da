"""Runs the paper's 15 agents as one Tune experiment, in which every trial leaves an ordinary run."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rllib_parse.errors import InputError
from rllib_parse.files import StrPath
from rllib_parse.options import nearest
from rllib_parse.training.materials import Materials, materials_key, read_materials
from rllib_parse.training.options import SET_FOR_EACH_RUN, TrainOptions, overridden, read_config
from rllib_parse.training.run import resumed_options, train
from rllib_parse.training.run_folder import RESULTS, RunFolder

PAPER_ENCODERS = ("rnn", "gru", "lstm", "birnn", "bigru", "bilstm", "attention")
AGENTS = ("tabular", *(f"{learner}-{encoder}" for learner in ("dqn", "ac") for encoder in PAPER_ENCODERS))
PAPER_EPISODES = {4: 15_000}
LATER_EPISODES = 5_000


def reproduce(
    out: StrPath,
    *,
    agents: Sequence[str] = AGENTS,
    heights: Sequence[int] = (4, 5),
    seeds: Sequence[int] = (0, 1, 2, 3),
    resume: bool = False,
    **flags: Any,
) -> dict[str, str]:
    """Returns each run's state, "finished" or its error. The keywords override the paper's settings."""
    folder = Path(out).expanduser().resolve()
    if not resume and any(folder.glob("*")):
        raise InputError(f"{out} is in use. Continue it, or add to it, with --resume")
    plan = {
        f"height{height}/{agent}/seed{seed}": _settings(agent, height, seed, flags)
        for seed in seeds
        for height in heights
        for agent in agents
    }
    pending, materials = {}, {}
    for name, settings in plan.items():
        options, run = TrainOptions.checked(settings), RunFolder(folder / name)
        is_same = (
            run.holds_run()
            and resumed_options(run, options, settings).budget == TrainOptions.checked(run.options()).budget
        )
        if not (is_same and (run.path / RESULTS).exists()):
            if (key := materials_key(options)) not in materials:
                materials[key] = read_materials(options)
            pending[name] = settings, materials[key]
    return dict.fromkeys(plan, "finished") | (_run_all(folder, pending, flags.get("cpus")) if pending else {})


def _settings(agent: str, height: int, seed: int, flags: dict[str, Any]) -> dict[str, Any]:
    if agent not in AGENTS:
        raise InputError(f"unknown agent {agent!r}; the nearest is {nearest(agent, AGENTS)!r}")
    if clashes := [name for name in SET_FOR_EACH_RUN if name in flags]:
        raise InputError(
            f"{clashes[0]!r} is set for each run: choose runs with --agents, --heights and --seeds"
        )
    learner, _, encoder = agent.partition("-")
    paper = {"height": height, "seed": seed, "split_seed": seed, "shares": "90/0/10", "validations": 0}
    paper["episodes"] = PAPER_EPISODES.get(height, LATER_EPISODES)
    settings = overridden(read_config(f"paper-{learner}") | paper, flags)
    return settings | ({"encoder": encoder} if encoder else {"vectors": None})


def _train_one(
    config: dict[str, str], folder: Path, pending: dict[str, tuple[dict[str, Any], Materials]]
) -> dict[str, Any]:
    settings, materials = pending[config["run"]]
    latest: dict[str, Any] = {}
    results = train(
        out=folder / config["run"], resume=True, materials=materials, watcher=latest.update, **settings
    )
    return {"regret": results["regret"], "device": latest.get("device")}


def _run_all(folder: Path, pending: dict[str, tuple[dict[str, Any], Materials]], cpus: Any) -> dict[str, str]:
    """The runs' own folders hold all that resuming needs, so Tune's record of them is not kept."""
    import ray
    from ray import tune

    from rllib_parse.training.cluster import check_resources, local_ray, quiet_logs
    from rllib_parse.training.trials import Progress, last_line

    with quiet_logs(), local_ray(cpus and int(cpus)), tempfile.TemporaryDirectory() as storage:
        have = ray.cluster_resources()
        wanted = TrainOptions.checked(next(iter(pending.values()))[0]).wants_gpu
        check_resources({"GPU": bool(wanted)}, "--device cuda")
        gpus = 0 if wanted is False else have.get("GPU", 0)
        share = {"CPU": 1, "GPU": int(100 * min(1, gpus / have["CPU"])) / 100}
        trainable = tune.with_resources(
            tune.with_parameters(_train_one, folder=folder, pending=pending), share
        )
        results = tune.Tuner(
            trainable,
            param_space={"run": tune.grid_search(list(pending))},
            tune_config=tune.TuneConfig(
                reuse_actors=True, trial_name_creator=lambda trial: trial.config["run"].replace("/", " ")
            ),
            run_config=tune.RunConfig(storage_path=storage, verbose=0, callbacks=[Progress("regret")]),
        ).fit()
        errors = {one.config["run"]: last_line(one.error) for one in results if one.error}
    return {
        name: errors.get(name, "finished" if (folder / name / RESULTS).exists() else "stopped")
        for name in pending
    }
