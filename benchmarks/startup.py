"""Start-up times, and how reading a corpus scales."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import rllib_parse
from benchmarks.common import Row, median_seconds, seconds
from rllib_parse.data.treebanks import find_documents


def commands(corpus: str) -> Iterator[Row]:
    """Times `--help` and a first step in new processes, against importing torch."""
    first_step = (
        f"import gymnasium, rllib_parse; env = gymnasium.make('rllib_parse/Height5-v0', corpus={corpus!r});"
        "env.reset(); env.step(0)"
    )
    command_lines = [
        [sys.executable, "-c", "import torch"],
        [str(Path(sys.executable).with_name("rllib-parse")), "--help"],
        [sys.executable, "-c", first_step],
    ]
    torch, usage, step = median_seconds(
        *(partial(subprocess.run, line, check=True, capture_output=True) for line in command_lines)
    )
    yield Row("`rllib-parse --help`", usage, "`import torch`", torch, "s", "at most 0.3x")
    yield Row("`gym.make` and one step", step, "`import torch`", torch, "s", "at most 1x")


def reading(corpus: str) -> Iterator[Row]:
    """Times loading a task from ten copies of the corpus and from one, with an empty cache."""
    documents = find_documents([corpus])
    times = []
    for copies in (1, 10):
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.dict(os.environ, RLLIB_PARSE_CACHE=f"{folder}/.cache"),
        ):
            for copy in range(copies):
                for index, document in enumerate(documents):
                    # Each copy has its own words, or its trees would be dropped as repeats.
                    data = re.sub(rb"(?<=[^\s()])\)", b"%d)" % copy, document.data)
                    Path(folder, f"{copy}-{index}.mrg").write_bytes(data)
            times.append(seconds(partial(rllib_parse.load_task, folder, height=5)))
    yield Row(
        "Reading ten times the corpus, uncached", times[1], "reading it once", times[0], "s", "at most 12x"
    )
