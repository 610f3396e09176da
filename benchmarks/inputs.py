"""How the time and the memory of reading users' files grow with their size."""

import gc
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import openpyxl

import rllib_parse
from benchmarks.common import Row, median_seconds
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.sheets import read_sheet
from rllib_parse.data.vectors import read_vectors
from rllib_parse.envs.dependency.conllu import read_conllu
from rllib_parse.utils.files import read_text

HORSE = Path(__file__).parents[1] / "examples/horse.cfg"
SENTENCE = "The horse raced past the barn fell."
# By file: its first line, each further line, how many of those are usual, and what reads it.
KINDS: dict[str, tuple[str, str, int, Callable[[Path], object]]] = {
    "trees.mrg": (
        "",
        "(S (NP (DT the) (NN w{0})) (VP (VBD fell)))",
        1000,
        lambda path: read_treebank(read_text(path), ""),
    ),
    "trees.conllu": (
        "",
        "1\tw{0}\t_\tX\tX\t_\t0\troot\t_\t_\n",
        2000,
        lambda path: read_conllu(read_text(path), ""),
    ),
    "rules.cfg": ("S -> N", "N -> 'w{0}'", 1000, rllib_parse.Grammar.from_file),
    "vectors.txt": ("", "w{0}" + " 0.5" * 50, 1000, partial(read_vectors, wanted={"w1"})),
    "items.csv": ("item,sentence", "{0}," + SENTENCE, 1000, read_sheet),
    "items.xlsx": ("item,sentence", "{0}," + SENTENCE, 200, read_sheet),
    "read.csv": ("item,sentence", "{0},The horse fell w{0}.", 20, partial(rllib_parse.read, grammar=HORSE)),
    "parse.txt": ("", SENTENCE, 20, lambda path: rllib_parse.parse(file=path, grammar=HORSE)),
}


def _write(path: Path, lines: list[str]) -> Path:
    if path.suffix != ".xlsx":
        path.write_text("\n".join(lines))
        return path
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line.split(","))
    book.save(path)
    return path


def _peak_kilobytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1000


def growth(_: str) -> Iterator[Row]:
    gc.freeze()  # Otherwise only the larger file pays for a full collection of all that torch imported.
    with tempfile.TemporaryDirectory() as folder:
        for name, (first, line, count, read) in KINDS.items():
            works = [
                partial(read, _write(Path(folder, f"{size}{name}"), [first, *map(line.format, range(size))]))
                for size in (count, 10 * count)
            ]
            for unit, (usual, tenfold) in (
                ("s", median_seconds(*works)),
                ("kB", map(_peak_kilobytes, works)),
            ):
                yield Row(f"{name}, {10 * count:,} items", tenfold, f"{count:,}", usual, unit, "at most 12x")
    gc.unfreeze()
