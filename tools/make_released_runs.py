"""Stores small runs of one release, checkpoints included, for the tests that later releases open them.

git archive COMMIT | tar -x -C /tmp/release
cd /tmp/release && PYTHONPATH=. tools/isolated python CHECKOUT/tools/make_released_runs.py ARCHIVE.tar.xz

The options below are those of release 6cd08f1. For a later release, list what is new in it.
"""

import shutil
import sys
import tarfile
from pathlib import Path

import rllib_parse

SMALL = {"hidden_size": 8, "validations": 1}
GRAMMARS = {"track": "grammars", "steps": 1024}
PAPER_GRU = {"encoder": "gru", "inputs": "paper", "steps": 1024}
RESTARTS = {"searches": 2, "search_length": 12, "settle_fraction": 0.3}
# By run: its preset, and its options.
RUNS = {
    "merit": ("best", GRAMMARS),
    "self-paced": ("best", GRAMMARS | {"reading": "self-paced"}),
    "workers": (None, PAPER_GRU | {"algo": "ppo", "workers": 2}),
    "dqn": (None, PAPER_GRU | {"algo": "dqn", "learning_starts": 256}),
    "modelv2": (None, PAPER_GRU | {"algo": "ppo", "api_stack": "modelv2"}),
    "latent": ("best", {"env": "latent", "steps": 30_000, "envs_per_runner": 16} | RESTARTS),
    "translation": ("best", {"env": "translation", "translator_epochs": 1, "steps": 256}),
    "dependency": ("best", {"env": "dependency", "steps": 1024}),
    "searcher": ("searcher", {"language_model": "none", "reader_epochs": 1, "max_words": 6, "steps": 512}),
}
SWEEP = """algo: a2c
steps: 512
hidden_size: 8
lr: {log_uniform: [0.001, 0.01]}
sweep: {searcher: optuna, scheduler: asha, trials: 2, stages: 2, final_seeds: 1}
"""


def blank_installation_paths(folder: Path) -> None:
    """Overwrites the path of this Python installation in the stored files.

    Pickled functions name their source files, for tracebacks. Blanks of equal length keep the pickles valid.
    """
    for path in [*folder.rglob("*.pkl"), *folder.rglob("tune/*.json")]:
        data = path.read_bytes()
        for prefix in (sys.prefix.encode(), sys.base_prefix.encode()):
            blank = b"_" * len(prefix)
            data = data.replace(prefix, blank).replace(prefix.hex().encode(), blank.hex().encode())
        path.write_bytes(data)


def save_stock_checkpoint(folder: Path) -> None:
    """Trains RLlib's own PPO as the manual's script does, and saves its checkpoint and its regret."""
    from ray.rllib.algorithms.ppo import PPOConfig

    task = rllib_parse.load_task("sample", height=4)
    config = PPOConfig().environment("rllib_parse/Height4-v0", env_config={"task": task})
    config.rl_module(rl_module_spec=rllib_parse.module_spec(task, hidden_size=8))
    config.training(train_batch_size=128, num_epochs=1).env_runners(num_env_runners=0)
    algorithm = config.debugging(seed=0).build_algo()
    algorithm.train()
    algorithm.save_to_path(folder.resolve())
    algorithm.stop()
    (folder / "regret.txt").write_text(str(rllib_parse.evaluate(folder, trust_pickle=True)["regret"]))


def main(archive: Path) -> None:
    """Makes the runs in ./released, keeps only the last checkpoint of each, and archives them."""
    folder = Path("released")
    with rllib_parse.local_ray(num_cpus=4):
        for name, (config, flags) in RUNS.items():
            rllib_parse.train(config, out=folder / name, **SMALL, **flags)
        Path("sweep.yaml").write_text(SWEEP)
        rllib_parse.sweep("sweep.yaml", folder / "sweep")
        rllib_parse.benchmark(out=folder / "benchmark", runs=2, algo="a2c", steps=256, **SMALL)
        save_stock_checkpoint(folder / "stock")
    rllib_parse.export(folder / "dqn", folder / "export")
    for checkpoints in list(folder.rglob("checkpoints")):
        for older in sorted(checkpoints.iterdir())[:-1]:
            shutil.rmtree(older)
    for path in [*folder.rglob("events.out.*"), *folder.rglob("*.png")]:  # Nothing reads these back.
        path.unlink()
    blank_installation_paths(folder)
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(folder, ".")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
