"""What --out writes to, what it refuses, and when."""

import contextlib
import io
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from rllib_parse.cli import main
from rllib_parse.reading.opening import reader_folder
from tests.cli.test_users_files import HORSE, STIMULI, is_one_error, saved
from tests.paths import ROOT

WRITERS = {
    "out.csv": ("read", STIMULI, "--grammar", HORSE),
    "out.xlsx": ("read", STIMULI, "--grammar", HORSE),
    "out.txt": ("parse", "the horse fell", "--grammar", HORSE),
    "out.html": ("view", HORSE, "the horse fell"),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_input_is_written_over(cli, tiny_model):
    shutil.copytree(reader_folder("standard"), "run/policy")
    shutil.copytree(tiny_model, "model")
    saved("run/results.json", "{}")
    saved("tb/deep/a.mrg", "(S (N horse) (V fell))")
    os.link(shutil.copy(STIMULI, "a.csv"), "twin.csv")
    Path("link.csv").symlink_to("a.csv")
    pairs, contrasts, times = (
        saved(f"st/{name}.csv", "item\n1\n")
        for name in ("garden_path_items", "contrasts_pairs", "reading_times_words")
    )
    before = contents()
    for command in (
        f"study garden-path --items {pairs} --out st",
        f"study garden-path --human {pairs} --out st",
        f"study contrasts --items {contrasts} --out st",
        f"study reading-times --stimuli a.csv --times {times} --out st",
        "read a.csv --grammar tb --out tb/deep/a.mrg",
        "read a.csv --out twin.csv",
        "read a.csv --trees link.csv",
        "read a.csv --run run --out run/results.json",
        "read a.csv --language-model model --out model/config.json",
        "parse horse --run run --out run/policy/weights.safetensors",
        "parse horse --run run/policy --out run/policy/task.json",
        "view run horse --out run/policy/policy.json",
        "translate horse --run run --out run/policy/task.json",
    ):
        assert is_one_error(cli(*command.split()), "is an input, and would be lost"), command
    assert contents() == before
    for _ in range(2):  # An earlier output beside the inputs is no input.
        assert cli("read", "a.csv", "--grammar", "tb", "--out", "tb/effort.csv").status == 0


@pytest.mark.parametrize("name", WRITERS)
def test_the_target_is_written_to_and_not_replaced(cli, name):
    def write(folder):
        assert cli(*WRITERS[name], "--out", Path(folder, name)).status == 0

    write("plain")
    start = Path("plain", name).read_bytes()[:4]
    for folder in ("symbolic", "dangling", "hard", "private", "pipe"):
        Path(folder).mkdir()
    Path("symbolic", name).symlink_to(Path("..", saved("first", "old")))
    Path("dangling", name).symlink_to("../second")
    Path("hard", name).hardlink_to(saved("third", "old"))
    Path(private := saved(f"private/{name}", "old")).chmod(0o600)
    os.mkfifo(pipe := f"pipe/{name}")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for folder in ("symbolic", "dangling", "hard", "private", "pipe"):
            write(folder)
        assert reader.read(4) == start and Path(pipe).is_fifo()
    assert {Path(path).read_bytes()[:4] for path in ("first", "second", "third", private)} == {start}
    assert Path("symbolic", name).is_symlink() and stat.S_IMODE(os.stat(private).st_mode) == 0o600


def test_a_full_disk_gives_one_line_and_loses_nothing():
    code = """
import resource, sys
from pathlib import Path
from rllib_parse.utils.errors import OutputError
from rllib_parse.utils.tables import write_table
for name, rows, size in eval(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
    try:
        write_table(Path(name), [{"word": "horse"}] * rows)
    except OutputError as error:
        print(error)
"""
    saved("out.xlsx", "old"), saved("out.csv", "old")
    before, variables = contents(), os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    # What fails is the workbook, the last of its temporary sheet, the middle of that, and a text file.
    cases = [
        ("out.xlsx", 1, 2000),
        ("out.xlsx", 100, 7000),
        ("out.xlsx", 5000, 7000),
        ("out.csv", 5000, 7000),
    ]
    done = subprocess.run(
        [sys.executable, "-c", code, repr(cases)], capture_output=True, text=True, env=variables
    )
    assert (done.stderr, done.stdout.count("cannot be written: ")) == ("", 4)
    assert contents() == before


def test_a_bad_output_or_language_model_is_refused_before_the_reading(cli, monkeypatch):
    def fail(*_):
        raise AssertionError("the reading began")

    monkeypatch.setattr("rllib_parse.reading.readers.chart.readers.read_batch", fail)
    monkeypatch.setattr("rllib_parse.envs.chart.parse._parse_one", fail)
    read, parse, view = (WRITERS[name] for name in ("out.csv", "out.txt", "out.html"))
    Path("empty").mkdir()
    for arguments, cause in (
        ((*read, "--out", "o.xls"), "not as a .xls workbook"),
        ((*read, "--out", "o.csv", "--trees", "t.ODS"), "not as a .ods workbook"),
        ((*read, "--out", f"{saved('file', '')}/o.csv"), "file is a file"),
        ((*read, "--language-model", "empty"), "cannot load the language model"),
        ((*parse, "--out", "o.xls"), "not as a .xls workbook"),
        ((*parse, "--json", "--out", "o.xlsx"), "written as text"),
        ((*view, "--out", "o.xlsx"), "written as text"),
    ):
        assert is_one_error(cli(*arguments), cause), arguments


def test_a_grammar_past_its_limit_is_refused_once(cli):
    grammar = saved("g.cfg", "".join(f"C{n} -> C{n + 1}\n" for n in range(5000)) + "C5000 -> 'horse'")
    done = cli("read", STIMULI, "--grammar", grammar)
    assert is_one_error(done, "past the limit of 5,000") and not done.out


def test_a_program_can_redirect_standard_output():
    for arguments, start in ((WRITERS["out.csv"], "item,"), (("presets", "best"), "#")):
        with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert stop.value.code == 0 and printed.getvalue().startswith(start)
