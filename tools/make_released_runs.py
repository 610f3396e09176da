"""Stores small runs of one release, checkpoints included, for the tests that later releases open them.

git archive COMMIT | tar -x -C /tmp/release
cd /tmp/release && PYTHONPATH=. tools/isolated python CHECKOUT/tools/make_released_runs.py ARCHIVE.tar.xz
"""

import shutil
import sys
import tarfile
from pathlib import Path

import rllib_parse

SMALL = {"hidden_size": 8, "validations": 1}
QUICK = {"min_sample_timesteps_per_iteration": 128, "min_time_s_per_iteration": 0}
RUNS = {
    "dqn": (None, {"algo": "dqn", "steps": 2048}),
    "a2c": (None, {"algo": "a2c", "encoder": "bilstm", "inputs": "paper", "steps": 512}),
    "ppo": (None, {"algo": "ppo", "encoder": "attention", "steps": 1024}),
    "tabular": (None, {"algo": "tabular", "steps": 512}),
    "lols": (None, {"algo": "lols", "encoder": "rnn", "steps": 128}),
    "dagger": ("best", {"steps": 4096}),
    "dependency": ("best", {"env": "dependency", "steps": 4096}),
    "reader": ("reader", {"corpus": "sample", "max_height": 5, "steps": 4096}),
    "modelv2": (None, {"algo": "a2c", "api_stack": "modelv2", "steps": 256, "algo_options": QUICK}),
}
SWEEP = """algo: a2c
steps: 512
hidden_size: 8
lr: {grid: [0.001, 0.01]}
sweep: {stages: 2, final_seeds: 1}
"""


def forget_installation(folder: Path) -> None:
    """Pickled functions name their source files, for tracebacks. Blanks of equal length keep them valid."""
    for path in [*folder.rglob("*.pkl"), *folder.rglob("tune/*.json")]:
        data = path.read_bytes()
        for prefix in (sys.prefix.encode(), sys.base_prefix.encode()):
            blank = b"_" * len(prefix)
            data = data.replace(prefix, blank).replace(prefix.hex().encode(), blank.hex().encode())
        path.write_bytes(data)


def main(archive: Path) -> None:
    folder = Path("released")
    with rllib_parse.local_ray():
        for name, (config, flags) in RUNS.items():
            rllib_parse.train(config, out=folder / name, **SMALL, **flags)
            for older in sorted((folder / name).glob("checkpoints/*"))[:-1]:
                shutil.rmtree(older)
        Path("sweep.yaml").write_text(SWEEP)
        rllib_parse.sweep("sweep.yaml", folder / "sweep")
    for path in [*folder.rglob("events.out.*"), *folder.rglob("*.png")]:  # Nothing reads these back.
        path.unlink()
    forget_installation(folder)
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        packed.add(folder, ".")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
