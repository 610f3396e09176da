"""Runs groups of benchmarks, and prints their rows as a Markdown table.

python -m benchmarks [GROUP ...] [--corpus open]
"""

import argparse
import os
import platform
import warnings

from benchmarks import (
    composing,
    cores,
    environments,
    inputs,
    jobs,
    memory,
    modelv2,
    reader,
    scaling,
    startup,
    training,
)
from benchmarks.common import HEADER

# Each function takes the name of a corpus, and yields rows.
GROUPS = {
    "environments": environments.stepping,
    "forests": environments.forests,
    "composing": composing.against_recursion,
    "replay": memory.replay,
    "startup": startup.commands,
    "corpus": startup.reading,
    "inputs": inputs.growth,
    "reader": reader.standard,
    "paper": training.against_the_paper,
    "plain": training.against_plain_torch,
    "stock": training.against_stock_rllib,
    "jobs": jobs.whole_jobs,
    "first": jobs.first_commands,
    "products": jobs.share_of_the_core,
    "modelv2": modelv2.against_the_older_stack,
    "tiers": scaling.tiers,
    "workers": scaling.workers,
}
ON_REQUEST = {"soak": memory.soak, "cores": cores.spread, "whole-runs": scaling.whole_runs}


def main() -> None:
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
    print(HEADER)
    for group in arguments.groups or GROUPS:
        for row in (GROUPS | ON_REQUEST)[group](arguments.corpus):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
