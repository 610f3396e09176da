"""Users' files and folders, through the commands themselves."""

import csv
import io
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

import rllib_parse
from rllib_parse.core.registry import built_in_families
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.presets import presets_of, read_config
from rllib_parse.runs.resolving import train_options, warn_of_idle_options
from rllib_parse.utils.yaml_files import parse_yaml, yaml_text
from tests.paths import ROOT

HORSE, STIMULI = ROOT / "examples/horse.cfg", ROOT / "examples/stimuli.csv"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def table(result):
    return list(csv.DictReader(io.StringIO(result.out)))


def is_one_error(result, *parts):
    return result.status == 1 and result.err.count("\n") == 1 and all(part in result.err for part in parts)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("No. 5 won", "No. 5 won"),
        ("\u201cNo. 5 won!\u201d", "No. 5 won"),
        ("It don\u2019t won.", "it don\u2019t won"),
        ("10\u00a0000 ( won", "10\u00a0000 ( won"),
    ],
)
def test_parse_read_and_view_agree_on_the_grammars_own_tokens(cli, text, tokens):
    grammar = saved("g.cfg", "S -> N 'won'\nN -> 'No.' '5' | 'it' 'don\u2019t' | '10\u00a0000' '('")
    [row] = cli("parse", "--grammar", grammar, text, "--json").json()
    assert row["tree"] and row["words"] == tokens.split(" ")
    assert {word["gave_up"] for word in table(cli("read", saved("a.txt", text), "--grammar", grammar))} == {
        "0"
    }
    assert cli("view", grammar, text).status == 0 and "Parsed." in Path("episode.html").read_text()


def test_parse_takes_what_read_takes_and_passes_over_no_symbol(cli):
    rows = cli("parse", "--grammar", HORSE, "--file", STIMULI, "the horse + fell", "--json").json()
    assert [bool(row["tree"]) for row in rows] == [False, *[True] * 4] and "'+'" in rows[0]["reason"]


def test_a_sentence_past_a_limit_gets_a_row_and_the_others_go_on(cli):
    grammar, file = saved("g.cfg", "S -> S S | 'a'"), saved("a.txt", "a a\n" + "a " * 501 + "\n" + "a " * 400)
    rows = cli("parse", "--grammar", grammar, "--file", file, "--json").json()
    assert rows[0]["tree"] and "--max-sentence" in rows[1]["reason"] and "--max-forest" in rows[2]["reason"]
    notes = [row["note"] for row in table(cli("read", file, "--grammar", grammar)) if row["position"] == "1"]
    assert not notes[0] and "--max-sentence" in notes[1] and "--max-forest" in notes[2]


def test_a_very_ambiguous_sentence_is_parsed_by_a_shortest_way():
    [row] = rllib_parse.parse("a " * 60, grammar=saved("g.cfg", "S -> S S | S S S | 'a'"))
    assert (row["regret"], row["steps"]) == (0, 60 + 60 + 29 * 3 + 2)


def test_a_deep_grammar_parses_and_a_huge_one_is_refused(cli):
    def chain(size):
        return saved("g.cfg", "".join(f"C{n} -> C{n + 1}\n" for n in range(size)) + f"C{size} -> 'a'")

    assert cli("parse", "--grammar", chain(1500), "a", "--json").json()[0]["steps"] == 1502
    assert is_one_error(cli("parse", "--grammar", chain(5000), "a"), "past the limit of 5,000")


def test_an_encoding_is_for_the_files_that_are_not_unicode(cli):
    stimuli = saved("a.csv", "item;sentence\r\n1;Лошадь упала.", "cp1251")
    for encoding in ("utf-8", "cp1251"):
        flags = "--grammar", saved("g.cfg", "S -> 'лошадь' 'упала'", encoding), "--encoding", "cp1251"
        result = cli("read", stimuli, *flags)
        assert [(row["word"], row["unknown"]) for row in table(result)] == [("Лошадь", "0"), ("упала.", "0")]
        assert not result.err and cli("parse", "--file", stimuli, *flags, "--json").json()[0]["tree"]
    assert cli("read", stimuli, "--grammar", HORSE).err.count("--encoding") == 1


def test_a_table_is_written_as_its_name_says_and_text_stays_text(cli):
    stimuli = saved("a.csv", "=1+1,sentence\n=2+2\x1b,the horse fell")
    for name in ("out.xlsx", "out.tsv"):
        assert cli("read", stimuli, "--grammar", HORSE, "--out", name).status == 0
    header, first, *_ = openpyxl.load_workbook("out.xlsx").active.rows
    assert [(cell.value, cell.data_type) for cell in (header[0], first[0], first[2])] == [
        ("=1+1", "s"),
        ("=2+2\\x1b", "s"),
        (1, "n"),
    ]
    assert Path("out.tsv").read_text().startswith("'=1+1\tsentence")
    assert is_one_error(
        cli("read", stimuli, "--grammar", HORSE, "--out", "out.ods"), "not as a .ods workbook"
    )


def test_no_escape_character_reaches_the_terminal(cli):
    for arguments in (
        ("parse", "--grammar", saved("g.cfg", "S -> \x1b[2J"), "a"),
        ("parse", "--grammar", "no\x1b[2J.cfg", "a"),
        (
            "read",
            saved("\x1b[2J.csv", "Title\nitem,text\n1,the horse fell"),
            "--grammar",
            HORSE,
            "--out",
            "\x1b.csv",
        ),
        ("view", HORSE, "the horse fell", "--out", "\x1b[2J.html"),
    ):
        result = cli(*arguments)
        assert "\x1b" not in result.out + result.err and "\\x1b" in result.out + result.err


def test_yaml_is_read_as_version_1_2(cli, task):
    values = parse_yaml("seed: 010\nminutes: 1:30\ncorpus: 2024-13-45\nlr: 1e-3\nroots: NO", "a")
    assert values == {"seed": 10, "minutes": "1:30", "corpus": "2024-13-45", "lr": 0.001, "roots": "NO"}
    assert parse_yaml(yaml_text(values | {"text": "089"}), "a") == values | {"text": "089"}
    assert is_one_error(cli("train", saved("a.yaml", "seed: 1\nminutes: 1:30")), "line 2", "'1:30'")
    assert is_one_error(cli("train", saved("a.yaml", "corpus: 2024-13-45")), "2024-13-45: no such file")
    options = train_options(parse_yaml("algo: DQN\nadjuncts: no\nalgo_options: {double_q: no}", "a"))
    assert (options.algo, options.adjuncts, algorithm_config(options, task).double_q) == ("dqn", False, False)


@pytest.mark.parametrize(
    ("settings", "idle"),
    [
        ({"dropout": 0.2, "without_cues": ["known"], "encoder": "gru"}, "dropout without-cues"),
        ({"dropout": 0.2, "without_cues": ["known"], "encoder": "boundary"}, ""),
        ({"algo": "tabular", "encoder": "lstm", "hidden_size": 8}, "encoder hidden-size"),
        ({"max_lag": 2, "word_budget": 9, "detach_value": True}, "detach-value max-lag word-budget"),
        ({"algo": "lols", "roll_out": "learned", "beta": 0.9, "gamma": 0.1}, "beta gamma"),
        ({"replay_capacity": 0, "replay_ratio": 8}, "replay-ratio"),
    ],
)
def test_an_option_with_no_effect_draws_a_warning(task, recwarn, settings, idle):
    options = train_options(settings)
    warn_of_idle_options(options)
    algorithm_config(options, task)
    messages = {str(warning.message) for warning in recwarn if "has no effect" in str(warning.message)}
    assert sorted(message.split()[0][2:] for message in messages) == idle.split()


@pytest.mark.filterwarnings("error::rllib_parse.InputWarning")
@pytest.mark.parametrize("family", list(built_in_families()), ids=lambda family: family.name)
def test_no_named_configuration_has_such_an_option(family):
    for name in presets_of(family):
        options = train_options({"env": family.name} | read_config(name, {"env": family.name}))
        warn_of_idle_options(options)
        algorithm_config(options, rllib_parse.load_task(env=options.family))


def test_an_out_of_the_wrong_kind(cli, trained_run):
    file, folder = saved("file", ""), Path(saved("folder/x", "")).parent
    for arguments in (
        ("train", "--out", f"{file}/run"),
        ("sweep", ROOT / "tune_configs/smoke.yaml", "--out", f"{file}/sweep"),
        ("reproduce", "--out", file),
        ("export", trained_run.path, "--out", f"{file}/export"),
        ("report", trained_run.path, "--out", file),
        ("study", "held-out", trained_run.path, "--out", file),
        ("read", STIMULI, "--grammar", HORSE, "--out", folder),
        ("view", HORSE, "the horse fell", "--out", folder),
    ):
        assert is_one_error(cli(*arguments), str(arguments[-1])), arguments


@pytest.mark.parametrize("name", ["episodes.csv", "config.yaml", "results.json"])
@pytest.mark.parametrize("at_a_line", [True, False])
def test_report_names_a_file_that_is_cut_short(cli, trained_run, name, at_a_line):
    path = Path(shutil.copytree(trained_run.path, "run"), name)
    kept = path.read_bytes()[:-30]
    path.write_bytes(kept[: kept.rindex(b"\n") + 1] if at_a_line else kept)
    assert is_one_error(cli("report", "run"), f"run/{name}")


def test_code_inside_a_run_is_never_imported_and_other_code_is_announced(cli, trained_run, monkeypatch):
    run = Path(shutil.copytree(trained_run.path, "runs/theirs"))
    code = "open('ran', 'w').close()\n"
    code += "from rllib_parse.envs.chart.encoders.boundary import BoundaryEncoder as Enc"
    for name in (run / "enc.py", run / "deep/__init__.py", "mine/my_own_encoder.py"):
        saved(name, code)

    def evaluated(encoder, place):
        settings = json.loads((run / "policy/policy.json").read_text())
        settings["model"]["encoder"] = encoder
        (run / "policy/policy.json").write_text(json.dumps(settings))
        monkeypatch.syspath_prepend(place)
        return cli("evaluate", run)

    for encoder, place in (("runs.theirs.enc:Enc", "."), ("runs.theirs.deep.x:Enc", "."), ("enc:Enc", run)):
        assert is_one_error(evaluated(encoder, place), "never imported") and not Path("ran").exists()
    result = evaluated("my_own_encoder:Enc", "mine")
    assert (
        result.status == 0
        and result.err.startswith("notice: importing my_own_encoder")
        and Path("ran").exists()
    )


def test_a_compiled_cache_that_is_cut_short_is_made_again(fresh_python, tmp_path):
    code = "from rllib_parse.utils.compiled import new_table as f; print(len(f(9)), len(f.stats.cache_hits))"
    variables = os.environ | {"RLLIB_PARSE_CACHE": str(tmp_path)}
    assert fresh_python(code, env=variables) == "32 0\n"
    for pattern in ("*.nbc", "*.nbi"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(path.read_bytes()[:100])
        assert [fresh_python(code, env=variables) for _ in range(2)] == ["32 0\n", "32 1\n"]


def test_a_wait_shows_on_a_terminal_and_not_in_a_pipe():
    code = """
import time
from rllib_parse.utils import errors
from rllib_parse.utils import progress
for _ in progress.tracked(range(4), "Reading [trees]"):
    errors.warn("odd")
    time.sleep(0.3)
"""
    piped = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (piped.stdout, piped.stderr) == ("", "rllib-parse:0: InputWarning: odd\n")
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode()
    assert "Reading [trees]" in shown and "50%" in shown


def test_the_least_effort_reader_keeps_its_plans_from_word_to_word(monkeypatch):
    from rllib_parse.envs.chart.least_effort import _Search

    text = ["the horse" + " raced past the barn" * 9 + " fell", "the horse past the barn fell the horse fell"]
    columns, add, catch_up = [], _Search._add_inside, _Search.catch_up
    monkeypatch.setattr(_Search, "_add_inside", lambda *args: (columns.append(1), add(*args)))
    kept, work = rllib_parse.read(text, grammar=HORSE), len(columns)

    def afresh(search, *args):
        del search.whole[1:], search.partial[1:], search.wanted[1:]
        catch_up(search, *args)

    monkeypatch.setattr(_Search, "catch_up", afresh)
    assert rllib_parse.read(text, grammar=HORSE) == kept and len(columns) > 5 * work
