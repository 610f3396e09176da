"""Times `read`: the standard reader against GPT-2's surprisal, and a large grammar against a small one."""

import csv
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import rllib_parse
from benchmarks.common import Row, median_seconds, medians
from rllib_parse.data.downloads import fetch_corpus
from rllib_parse.data.sheets import read_sheet
from rllib_parse.envs.agenda.language_model import model_folder
from rllib_parse.envs.agenda.options import GPT2
from rllib_parse.reading import measuring, tabulating
from rllib_parse.reading.readers.search import beliefs
from rllib_parse.utils.types import Settings

EXAMPLES = Path(__file__).parents[1] / "examples"
COMMAND = Path(sys.executable).with_name("rllib-parse")
# The functions that compute the baseline, the spillover and the memory measures.
ADDED_WORK = (
    (measuring, "_add_baseline"),
    (measuring, "warn_of_rare_words"),
    (measuring, "_use_trees"),
    (tabulating, "add_spillover"),
    (beliefs, "embedding_depths"),
)
# As minicons does it: in one batch, with no correction.
SURPRISAL_ALONE = """
import sys, torch, transformers
name = sys.argv[2]
tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True, pad_token="<|endoftext|>")
model = transformers.AutoModelForCausalLM.from_pretrained(name, local_files_only=True)
texts = [tokenizer.bos_token + line.strip() for line in open(sys.argv[1])]
batch = tokenizer(texts, padding=True, return_tensors="pt")
with torch.no_grad():
    logits = model(**batch).logits[:, :-1]
print(-logits.log_softmax(2).gather(2, batch.input_ids[:, 1:, None]))
"""


def standard(_: str) -> Iterator[Row]:
    """Yields all the rows of the group `reader`."""
    yield from _sentences()
    with tempfile.TemporaryDirectory() as folder:
        yield from _running_text(Path(folder))
        yield from _large_grammars(Path(folder))
    yield from _word_by_word()


def _word_by_word() -> Iterator[Row]:
    """Reads Natural Stories and a tenth of it, with one word on each row, each in a process of its own."""
    tokens = fetch_corpus("natural-stories") / "all_stories.tok"
    lines = tokens.read_text("utf-8").splitlines()[1:]
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for word_count in (len(lines) // 10, len(lines)):
            # All in one item, which is the worst case for the language model's context and for memory.
            words = (line.split("\t")[0] for line in lines[:word_count])
            path = Path(folder, f"{word_count}.tsv")
            path.write_text("word\titem\n" + "".join(f"{word}\t1\n" for word in words), "utf-8")
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
                costs.append(fresh_process.submit(_cost_of_reading, path).result())
    (short_seconds, short_megabytes, _), (seconds, megabytes, share) = costs
    what = f"One item of {len(lines):,} rows"
    yield Row(what, seconds, "its first tenth", short_seconds, "CPU s", "about 10x")
    yield Row(f"{what}: peak memory", megabytes, "its first tenth", short_megabytes, "MB", "about 1x")
    yield Row(f"{what}: the baseline and memory measures", 100 * share, "", None, "% of the time", "under 15")


def _cost_of_reading(path: Path) -> tuple[float, float, float]:
    """Returns `read`'s CPU seconds once loaded, the peak megabytes, and the share of `ADDED_WORK`."""
    rllib_parse.read(["The dog barked."])
    added_seconds: list[float] = []

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            started = time.thread_time()
            result = function(*arguments)
            added_seconds.append(time.thread_time() - started)
            return result

        return call

    for owner, name in ADDED_WORK:
        setattr(owner, name, timed(getattr(owner, name)))
    seconds = _cpu_seconds(partial(rllib_parse.read, path, item="item", spillover=2, uncorrected=True))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, sum(added_seconds) / seconds


def _sentences() -> Iterator[Row]:
    """Times `read` on 100 sentences, with an empty cache and a full one, and then as one long text."""
    with (EXAMPLES / "garden-paths.csv").open() as file:
        sentences = [row[name] for row in csv.DictReader(file) for name in ("ambiguous", "unambiguous")][:100]
    run = partial(subprocess.run, check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sentences.txt")
        path.write_text("\n".join(sentences))
        command = [COMMAND, "read", path]
        alone, first, later = median_seconds(
            partial(run, [sys.executable, "-c", SURPRISAL_ALONE, path, model_folder(GPT2)]),
            lambda: run(command, env=os.environ | {"RLLIB_PARSE_CACHE": tempfile.mkdtemp(dir=folder)}),
            partial(run, command),
            repeats=3,
        )
    for which, ours in (("The first `read`, which compiles", first), ("A later one", later)):
        yield Row(f"{which}: 100 sentences", ours, "GPT-2's surprisal alone", alone, "s", "at most 3x")
    # One item, so that the language model's context grows too.
    short, long = median_seconds(
        *(partial(rllib_parse.read, [" ".join(part)]) for part in (sentences[::10], sentences)), repeats=3
    )
    yield Row("A text of 100 sentences", long, "one of 10", short, "s", "about 10x")


def _running_text(folder: Path) -> Iterator[Row]:
    """Reads Natural Stories with its trees, with each story as one item."""
    stories: dict[int, list[str]] = {}
    for row in read_sheet(fetch_corpus("natural-stories") / "all_stories.tok", ["word", "item"]).rows:
        stories.setdefault(int(row["item"]), []).append(row["word"])
    path = folder / "stories.txt"
    with_trees = {"nodes": True, "trees": folder / "trees.csv"}
    path.write_text("The dog barked.")
    _in_python(path, with_trees)  # Loads GPT-2, and fills the cache of compiled code.
    # The ten stories take minutes, so they are timed once.
    for chosen, repeats in (([stories[1]], 3), (list(stories.values()), 1)):
        path.write_text("\n".join(map(" ".join, chosen)), encoding="utf-8")
        words = sum(map(len, chosen))
        for interface, read in INTERFACES.items():
            times = [
                [
                    _cpu_seconds(partial(read, path, options))
                    for options in (with_trees, {"only": "surprisal"})
                ]
                for _ in range(repeats)
            ]
            ours, alone = map(median, zip(*times, strict=True))
            what = f"`--nodes --trees` {interface}: {words:,} words"
            note = f"{words / ours:.0f} words a CPU s"
            yield Row(what, ours, "`--only surprisal`", alone, "CPU s", "at most 1.5x", note)


def _large_grammars(folder: Path) -> Iterator[Row]:
    """Reads three words under copies of examples/horse.pcfg, each of whose rules lead to the next copy."""
    small = EXAMPLES / "horse.pcfg"
    path = folder / "words.txt"
    path.write_text("The horse fell.")
    rules = [line.split(" -> ") for line in small.read_text().splitlines() if " -> " in line]
    for copies in (40, 400):
        large = folder / "copies.pcfg"
        large.write_text(
            "\n".join(
                f"{lhs}{copy} -> " + re.sub("[A-Z]+", rf"\g<0>{(copy + 1) % copies}", alternatives)
                for copy in range(copies)
                for lhs, alternatives in rules
            )
        )
        for interface, read in INTERFACES.items():
            ours, baseline = medians(
                *(partial(_cpu_seconds, partial(read, path, {"grammar": pcfg})) for pcfg in (large, small))
            )
            what = f"A PCFG of {copies * len(rules):,} categories {interface}: 3 words"
            reach = "at most 2 s" if read is _as_command else "at most linear"
            yield Row(what, ours, f"one of {len(rules)}", baseline, "CPU s", reach)


def _as_command(path: Path, options: Settings) -> None:
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    subprocess.run([COMMAND, "read", path, *flags], check=True, capture_output=True)


def _in_python(path: Path, options: Settings) -> None:
    rllib_parse.read(path, **options)


INTERFACES = {"as a command": _as_command, "in Python": _in_python}


def _cpu_seconds(work: Callable[[], object]) -> float:
    """Measures the processor time of this process's threads, and of the commands that it waits for."""

    def spent() -> float:
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + commands.ru_utime + commands.ru_stime

    started = spent()
    work()
    return spent() - started
