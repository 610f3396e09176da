"""python -m benchmarks [GROUP ...] [--corpus open]"""

import argparse
import os
import platform
import warnings

from benchmarks import environments, memory, startup, training

GROUPS = {
    "environments": environments.stepping,
    "forests": environments.forests,
    "replay": memory.replay,
    "startup": startup.commands,
    "corpus": startup.reading,
    "paper": training.against_the_paper,
    "plain": training.against_plain_torch,
    "stock": training.against_stock_rllib,
}
ON_REQUEST = {"soak": memory.soak}

parser = argparse.ArgumentParser(description="Prints each benchmark beside its baseline, as Markdown.")
parser.add_argument(
    "groups", nargs="*", help=f"By default {', '.join(GROUPS)}. Also: {', '.join(ON_REQUEST)}."
)
parser.add_argument("--corpus", default="open")
arguments = parser.parse_args()
if unknown := set(arguments.groups) - {*GROUPS, *ON_REQUEST}:
    parser.error(f"unknown group {unknown.pop()!r}")

warnings.simplefilter("ignore")
print(f"{platform.platform()}, {os.cpu_count()} CPUs, Python {platform.python_version()}\n")
print("| What | Ours | Baseline | Ratio | Reach | Note |\n|---|---|---|---|---|---|")
for group in arguments.groups or GROUPS:
    for row in (GROUPS | ON_REQUEST)[group](arguments.corpus):
        print(row.markdown(), flush=True)
