"""Options that algorithms and encoders declare, and the presets that set them."""

import pytest

import rllib_parse
from rllib_parse import InputWarning, migrations
from rllib_parse.evaluation.result_files import read_result
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.presets import merged_settings, read_config
from rllib_parse.runs.resolving import train_options
from tests.paths import ROOT

OURS = ("--algo", "my_lab:Bonus", "--encoder", "my_lab:ScaledEncoder")


def test_an_option_that_one_file_declares_is_a_flag_with_help_that_a_run_keeps(ray_session, cli, tmp_path):
    usage = cli("train", *OURS, "--help").out
    assert "Is added to the loss." in usage and "Multiplies the sums." in usage and "  --inputs " in usage
    assert "bad value '-1' for 'bonus'" in cli("train", *OURS, "--bonus", -1, "--out", tmp_path).err

    flags = "--bonus", 3, "--scale", 0.5, "--hidden-size", 4, "--steps", 128
    assert cli("train", *OURS, *flags, "--out", tmp_path).status == 0
    assert cli("train", "--out", tmp_path, "--resume", "--steps", 256).status == 0
    assert [row["bonus"] for row in read_rows(tmp_path / "metrics.csv")] == ["", "3.0", "3.0"]
    assert rllib_parse.load_policy(tmp_path).model.encoder.scale == 0.5


def test_a_subclass_keeps_the_defaults_that_it_sets_itself():
    assert train_options(algo="my_lab:MyA2C").entropy_coeff == 0.02 != train_options(algo="a2c").entropy_coeff


def test_the_default_encoder_is_the_best_unless_the_inputs_need_one_of_the_papers():
    assert (train_options().encoder, train_options().hidden_size) == ("boundary", 48)
    assert (train_options(inputs="paper").encoder, train_options(inputs="paper").hidden_size) == ("gru", 256)


def test_a_preset_takes_another_encoder_with_a_warning():
    with pytest.warns(InputWarning, match="--(peers|rule-dropout) has no effect with the encoder lstm"):
        assert train_options(merged_settings("best", {"height": 5, "encoder": "lstm"})).hidden_size == 64


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ({}, "height4/best"),
        ({"track": "paper"}, "height5/best"),
        ({"corpus": "open", "height": "5"}, "height5/best"),
        ({"track": "paper", "height": 8}, "best"),
        ({"track": "sparse"}, "sparse/height5/best"),
        ({"track": "sparse", "height": 6}, "sparse/best"),
        ({"track": "transfer", "height": 5}, "transfer/best"),
        ({"env": "latent", "corpus": "sst"}, "sst/best"),
        ({"env": "latent", "corpus": "mine.csv"}, "best"),
    ],
)
def test_a_preset_is_found_by_track_height_or_corpus_and_printed_as_it_trains(cli, tmp_path, flags, name):
    family = train_options(flags).family
    printed = cli("presets", "best", *(f"--{key}={value}" for key, value in flags.items())).out
    assert printed.startswith((family.presets / f"{name}.yaml").read_text())
    (tmp_path / "copy.yaml").write_text(printed)
    assert merged_settings(tmp_path / "copy.yaml", flags) == merged_settings("best", flags)


def test_presets_are_listed_with_a_summary_and_are_flat(cli):
    rows = cli("presets", "--json").json()
    assert all(row["summary"] and row["name"] in cli("presets").out for row in rows) and len(rows) > 20
    assert not [path for path in ROOT.glob("rllib_parse/**/*.yaml") if "cases:" in path.read_text()]
    assert read_config("searcher")["env"] == "agenda"


@pytest.mark.parametrize("path", sorted(ROOT.glob("results/*.json")), ids=lambda path: path.stem)
def test_a_leaderboard_rows_command_trains_the_agent_of_that_row(path):
    result, chosen = (
        read_result(path),
        {"paper": ["height"], "sparse": ["height"], "grammars": ["tier", "reading"]},
    )
    for stored in filter(None, (task["options"] for task in result["tasks"].values())):
        track = result["track"]["name"]
        flags = {"track": track} | {name: stored[name] for name in chosen.get(track, ())}
        if "--steps" in result["command"]:
            flags["steps"] = int(result["command"].partition("--steps ")[2].split()[0])
        theirs = dict(train_options(migrations.options(stored)))
        ours = dict(train_options(merged_settings(result["label"], flags)))
        assert {name for name in ours if ours[name] != theirs[name]} <= {
            "checkpoint_seconds",
            "validations",
            "validation_sample",
        }
    assert result["track"]["listed"]
