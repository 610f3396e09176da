"""How the time and the memory of reading users' files grow with their size."""

import gc
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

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


class FileKind(NamedTuple):
    """How to generate a file of some format, and how to read it."""

    header: str
    line: str  # The template of each further line, which is given the line's index.
    usual_lines: int
    read: Callable[[Path], object]


KINDS = {
    "trees.mrg": FileKind(
        "",
        "(S (NP (DT the) (NN w{0})) (VP (VBD fell)))",
        1000,
        lambda path: read_treebank(read_text(path), ""),
    ),
    "trees.conllu": FileKind(
        "",
        "1\tw{0}\t_\tX\tX\t_\t0\troot\t_\t_\n",
        2000,
        lambda path: read_conllu(read_text(path), ""),
    ),
    "rules.cfg": FileKind("S -> N", "N -> 'w{0}'", 1000, rllib_parse.Grammar.from_file),
    "vectors.txt": FileKind("", "w{0}" + " 0.5" * 50, 1000, partial(read_vectors, wanted={"w1"})),
    "items.csv": FileKind("item,sentence", "{0}," + SENTENCE, 1000, read_sheet),
    "items.xlsx": FileKind("item,sentence", "{0}," + SENTENCE, 200, read_sheet),
    "read.csv": FileKind(
        "item,sentence", "{0},The horse fell w{0}.", 20, partial(rllib_parse.read, grammar=HORSE)
    ),
    "parse.txt": FileKind("", SENTENCE, 20, lambda path: rllib_parse.parse(file=path, grammar=HORSE)),
}


def _write(path: Path, lines: list[str]) -> Path:
    """Writes the lines as text, or as a workbook if the path ends in .xlsx, and returns the path."""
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
    """Compares reading a file of each kind with reading one that is ten times as long."""
    gc.freeze()  # Otherwise only the larger file pays for a full collection of all that torch imported.
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in KINDS.items():
            count = kind.usual_lines
            reads = []
            for size in (count, 10 * count):
                lines = [kind.header, *map(kind.line.format, range(size))]
                reads.append(partial(kind.read, _write(Path(folder, f"{size}{name}"), lines)))
            by_unit = {"s": median_seconds(*reads), "kB": [_peak_kilobytes(read) for read in reads]}
            for unit, (usual, tenfold) in by_unit.items():
                yield Row(f"{name}, {10 * count:,} items", tenfold, f"{count:,}", usual, unit, "at most 12x")
    gc.unfreeze()
