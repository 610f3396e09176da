import os
import shlex
import traceback

import pytest

import rllib_parse
import rllib_parse.cli
from rllib_parse.cli import COMMANDS
from rllib_parse.core.options import flag_of
from rllib_parse.runs.resolving import train_options

GRAMMAR = """
S -> NP VP
NP -> 'I' | 'stars' | 'scopes' | NP PP | '[red]' '(x)'
VP -> 'saw' NP | VP PP
PP -> 'with' NP
"""


@pytest.fixture
def grammar(tmp_path):
    (tmp_path / "toy.cfg").write_text(GRAMMAR)
    return tmp_path / "toy.cfg"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_whose_flags_exist(cli, command):
    usage = cli(command, "--help").out
    example = shlex.split(usage.partition("Example:")[2].partition("\n\n")[0].replace("-\n  ", "-"))
    assert example[:2] == ["rllib-parse", command] and command in cli("--help").out
    assert all(f"  {word} " in usage for word in example if word.startswith("--"))


def test_the_help_of_train_is_short_and_says_where_the_rest_is(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    usage = cli("train", "--help").out
    assert len(usage.splitlines()) <= 60 and "--algo ppo --help" in usage and "  --lr " not in usage


@pytest.mark.parametrize(
    ("options", "foreign"),
    [
        ({"env": "chart", "algo": "dqn", "encoder": "boundary"}, ["--labels", "--clip", "--inputs"]),
        ({"env": "dependency", "algo": "ppo", "encoder": "window"}, ["--height", "--double-q", "--peers"]),
    ],
)
def test_every_option_of_a_run_is_in_some_help_and_no_other_is(cli, options, foreign):
    usage = cli("train", *(f"--{name}={value}" for name, value in options.items()), "--help-all").out
    fields = type(train_options(options)).model_fields
    assert all(f"  {flag_of(name)} " in usage for name, field in fields.items() if field.description)
    assert not [flag for flag in foreign if f"  {flag} " in usage]


def test_the_help_of_an_algorithm_or_an_encoder_has_its_own_defaults(cli):
    assert "once. [default: 8]" in " ".join(cli("train", "--algo", "hindsight", "--help").out.split())
    assert "head. [default: 48]" in " ".join(cli("train", "--encoder", "boundary", "--help").out.split())


@pytest.mark.parametrize(
    ("arguments", "config", "wanted"),
    [
        ("--peers best --lr=0.5", "best", {"peers": True, "lr": 0.5}),
        ("best --no-peers --lr 1 --lr 2e-3", "best", {"peers": False, "lr": 0.002}),
        ("--without-cues known --algo ppo --clip 0.1", None, {"without_cues": ("known",), "clip": 0.1}),
        ("--without-cues known --without-cues wanted", None, {"without_cues": ("known", "wanted")}),
    ],
)
def test_an_algorithms_and_an_encoders_flags_are_read_as_typed(cli, monkeypatch, arguments, config, wanted):
    def train(named_config, *, out, resume, trust_pickle, watcher, folds, **flags):
        options = dict(train_options(flags))
        raise rllib_parse.InputError(str(named_config == config and wanted.items() <= options.items()))

    monkeypatch.setattr("rllib_parse.runs.entry.train", train)
    assert cli("train", *arguments.split()).err == "error: True\n"


@pytest.mark.parametrize(
    ("arguments", "family"),
    [
        ("train --env chart --height 5 --lr 0.1", "chart"),
        ("train best --no-adjuncts", "chart"),
        ("train --env dependency", "dependency"),
        ("stats --height 5 --json", "chart"),
    ],
)
def test_building_the_flags_imports_only_the_chosen_family(fresh_python, arguments, family):
    code = """
import contextlib, io, sys, rllib_parse.cli
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    rllib_parse.cli.main([*sys.argv[1:], "--help"])
print(*(name for name in sys.modules if name.startswith("rllib_parse.envs.") and name.endswith(".family")))
"""
    assert fresh_python(code, *arguments.split()) == f"rllib_parse.envs.{family}.family\n"


def test_a_run_says_what_it_trains_and_never_shows_the_oracles_play_as_its_own(cli, ray_session, tmp_path):
    flags = "--algo", "dagger", "--steps", 2048, "--validations", 1
    guided = cli("train", *flags, "--roll-in", "reference", "--out", tmp_path / "a").err
    assert guided.startswith(
        "Training dagger with boundary (48 units, cues) for 2,048 steps: sample, height 4"
    )
    assert "regret: validation" in guided and "regret: train" not in guided
    assert "regret: train" in cli("train", *flags, "--out", tmp_path / "b").err


def test_stats(cli):
    figures = cli(
        "stats", "--corpus", "sample", "--height", 5, "--no-adjuncts", "--shares", "90/0/10", "--json"
    ).json()
    assert figures["splits"]["validation"] == 0 < figures["trees"] < 300
    assert figures["optimal_return"] == pytest.approx(5 - 0.25 * (figures["optimal_steps"] - 1))
    assert "prober" in cli("stats").out


def test_train_and_evaluate_print_only_json(cli, ray_session, tmp_path):
    trained = cli("train", "demo", "--hidden-size", 4, "--episodes", 20, "--out", tmp_path, "--json").json()
    assert trained["training"]["episodes"] >= 20
    assert cli("evaluate", tmp_path, "--json").json()["regret"] == trained["regret"]
    assert "30 validation sentences" in cli("evaluate", tmp_path, "--split", "validation").out


def test_parse_with_the_oracle_goes_on_past_a_sentence_with_no_parse(cli, grammar, tmp_path):
    (tmp_path / "sentences").write_bytes("I saw stars\r\n\r\nI  saw\r\n".encode("utf-16"))
    rows = cli(
        "parse",
        "--grammar",
        grammar,
        "I saw stars with scopes",
        "I saw Mars",
        "--file",
        tmp_path / "sentences",
        "--json",
    ).json()
    assert [(row["parses"], row["steps"]) for row in rows] == [(2, 16), (0, None), (1, 9), (0, None)]
    assert (rows[1]["tree"], rows[1]["reason"]) == (None, "the grammar lacks the word 'Mars'")
    assert (rows[2]["words"], rows[2]["tree"]) == (["I", "saw", "stars"], "(S (NP I) (VP saw (NP stars)))")
    assert "derives no S" in rows[3]["reason"]


def test_words_stay_text(cli, grammar):
    command = "parse", "--grammar", grammar, "I saw [red] (x)", "\x1b[2J"
    refusal, out = cli(*command).err, cli(*command, "--region-mark", "none").out
    assert "a terminal's code" in refusal and "\x1b" not in refusal
    assert r"(NP [red] \(x\))" in out and "\x1b" not in out


def test_infinitely_many_parses_are_valid_json(cli, tmp_path):
    (tmp_path / "cycle.cfg").write_text("S -> S | 'a'")
    assert cli("parse", "--grammar", tmp_path / "cycle.cfg", "a", "--json").json()[0]["parses"] == "Infinity"


def test_parse_with_an_agent(cli, trained_run):
    [row] = cli("parse", "--run", trained_run.path, "the horse fell", "--json").json()
    assert row["tree"] == "(S (NP-SBJ (DT the) (NN horse)) (VP (VBD fell)))" and row["steps"] == len(
        row["actions"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stats --corpus nowhere", "no such file"),
        ("stats --height tall", "bad value 'tall' for 'height'"),
        ("stats --height 20", "no tree is left"),
        ("train nothing.yaml", "no such file"),
        ("train --resume", "--out"),
        ("train --hiden-size 3", "the nearest valid one is 'hidden_size'"),
        ("train --clip 0.1", "does not apply to dqn on the rlmodule stack. It is for ppo"),
        ("presets bets", "the nearest is 'best'"),
        ("compare paper-best planer", "nor one of these names: oracle, planner"),
        ("evaluate nowhere", "no such folder"),
        ("parse hello", "either a run"),
        ("parse --grammar nowhere hello", "cannot be read"),
    ],
)
def test_a_fault_is_one_line_and_a_failing_status(cli, arguments, message):
    done = cli(*arguments.split())
    assert (done.status, done.out) == (1, "") and message in done.err and done.err.count("\n") == 1


def test_a_word_that_the_terminal_cannot_encode_is_escaped(grammar, fresh_python):
    code = (
        "import sys; from rllib_parse.cli import main; main(['parse', '--grammar', sys.argv[1], 'Zo\\xeb'])"
    )
    assert "Zo\\xeb" in fresh_python(code, grammar, env=os.environ | {"PYTHONIOENCODING": "ascii"})


@pytest.mark.parametrize("algo", ["dqn", "a2c", "ppo", "dagger", "hindsight"])
def test_ten_of_our_frames_lie_between_main_and_the_optimisers_step(algo, tmp_path, monkeypatch):
    class Reached(Exception):
        pass

    def step(_):
        raise Reached

    monkeypatch.setattr("torch.optim.Adam.step", step)
    with pytest.raises(Reached) as caught:
        rllib_parse.cli.main(["train", "--algo", algo, "--hidden-size", "8", "--out", str(tmp_path)])
    frames = [frame for frame, _ in traceback.walk_tb(caught.tb)]
    ours = [frame.f_code.co_name for frame in frames if frame.f_globals["__name__"].startswith("rllib_parse")]
    assert ours == [
        *("main", "train", "train", "train_and_test", "_train_to_budget"),
        *("step", "training_step", "iterate", "update", "learn", "descend"),
    ]
