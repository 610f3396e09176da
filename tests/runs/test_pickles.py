"""`--resume` runs no stranger's code, and checkpoints name only public paths."""

import json
import pickle
import pickletools
import shutil
from pathlib import Path

import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.runs.pickles import check_checkpoint
from rllib_parse.runs.presets import read_config
from rllib_parse.utils.yaml_files import yaml_text

pytestmark = pytest.mark.usefixtures("ray_session")
QUICK = {"min_sample_timesteps_per_iteration": 128, "min_time_s_per_iteration": 0}
KINDS = {
    "ours": {"algo": "dqn"},
    "modelv2": {"algo": "dqn", "api_stack": "modelv2", "algo_options": QUICK, "learning_starts": 64},
    "stock": {"algo": "my_lab:MyStockPPO"},
}
SWEEP = "algo: a2c\nhidden_size: 4\nsteps: 256\nlr: {grid: [0.01, 0.1]}\nsweep: {stages: 2, final_seeds: 0}\n"


class Planted:
    """Unpickling it makes a file."""

    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return Path.touch, (self.mark,)


@pytest.fixture(scope="module", params=KINDS)
def made(request, ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param) / "run"
    rllib_parse.train(out=out, hidden_size=4, steps=256, validations=0, **KINDS[request.param])
    return out


@pytest.fixture
def run(made, tmp_path):
    return shutil.copytree(made, tmp_path / "run")


def test_our_own_run_resumes_with_no_flag(run):
    before = (run / "policy/weights.safetensors").read_bytes()
    steps = rllib_parse.train(out=run, resume=True)["training"]["steps"]
    assert (run / "policy/weights.safetensors").read_bytes() == before
    assert rllib_parse.train(out=run, resume=True, steps=steps + 128)["training"]["steps"] > steps


def test_a_planted_pickle_is_refused_wherever_resuming_would_read_it(run, tmp_path, cli):
    mark, states = tmp_path / "mark", list(max(run.glob("checkpoints/step-*")).rglob("*state.pkl"))
    assert len(states) > 1
    for path in states:
        genuine = path.read_bytes()
        path.write_bytes(pickle.dumps(Planted(mark)))
        done = cli("train", "--out", run, "--resume")
        assert (
            done.status == 1 and str(path) in done.err and "--trust-pickle" in done.err and not mark.exists()
        )
        path.write_bytes(genuine)


def test_the_other_pickles_are_never_read(run, tmp_path):
    for path in run.rglob("class_and_ctor_args.pkl"):
        path.write_bytes(pickle.dumps(Planted(tmp_path / "mark")))
    assert rllib_parse.train(out=run, resume=True)["regret"] >= 0 and not (tmp_path / "mark").exists()


def test_a_trusted_pickle_may_hold_more_than_data(trained_run, tmp_path, cli):
    run = shutil.copytree(trained_run.path, tmp_path / "run")
    path = max(run.glob("checkpoints/step-*")) / "algorithm_state.pkl"
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()) | {"mine": Planted(tmp_path / "mark")}))
    assert cli("train", "--out", run, "--resume").status == 1
    assert (
        cli("train", "--out", run, "--resume", "--trust-pickle").status == 0 and (tmp_path / "mark").exists()
    )


def test_msgpack_and_a_setting_that_names_code_need_the_flag_too(trained_run, tmp_path):
    run = shutil.copytree(trained_run.path, tmp_path / "run")
    (packed := max(run.glob("checkpoints/step-*")) / "algorithm_state.msgpack").touch()
    with pytest.raises(InputError, match=r"msgpack.*--trust-pickle"):
        rllib_parse.train(out=run, resume=True)
    packed.unlink()
    stored, settings = read_config(run / "config.yaml"), {"logger_config": {"type": "pathlib.Path"}}
    for planted in ({"algo_options": settings}, {"curriculum": [{"algo_options": settings}]}):
        (run / "config.yaml").write_text(yaml_text(stored | planted))
        with pytest.raises(InputError, match=r"algo_options may name.*--trust-pickle"):
            rllib_parse.train(out=run, resume=True)


@pytest.mark.parametrize("name", ["state.PKL", "State.Pkl", "state.pkl.", "state.MSGPACK"])
def test_a_pickle_is_checked_under_every_name_that_opens_it_on_macos_or_windows(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Planted(tmp_path / "mark")))
    with pytest.raises(InputError, match="--trust-pickle"):
        check_checkpoint(tmp_path)


@pytest.mark.parametrize("place", ["learner_group", "learner_group/learner"])
def test_the_older_stacks_settings_pass_only_at_the_top_of_a_checkpoint(tmp_path, place):
    def checkpoint_with_settings_in(folder):
        (folder / "policies/default_policy").mkdir(parents=True)
        (folder / "policies/default_policy/policy_state.pkl").write_bytes(pickle.dumps({}))
        (folder / "algorithm_state.pkl").write_bytes(pickle.dumps({"config": rllib_parse.ModelV2PPO}))

    checkpoint_with_settings_in(tmp_path)
    check_checkpoint(tmp_path)
    checkpoint_with_settings_in(tmp_path / place)
    with pytest.raises(InputError, match=f"{place}/algorithm_state.pkl.*--trust-pickle"):
        check_checkpoint(tmp_path)


def test_a_sweep_opens_none_of_tunes_pickles_and_checks_its_trials_checkpoints(tmp_path):
    (plan := tmp_path / "plan.yaml").write_text(SWEEP)
    out, mark = tmp_path / "out", tmp_path / "mark"
    whole = rllib_parse.sweep(plan, out)
    record = json.loads((out / "tune/search.json").read_text())
    record["trials"][1] |= {
        "status": "running",
        "checkpoint": "trial001/checkpoint_000000",
        "saved_stages": 1,
    }
    (out / "tune/search.json").write_text(json.dumps(record))
    for path in [*out.glob("tune/*.pkl"), *out.glob("tune/*/*.pkl"), *out.glob("tune/*-*.json")]:
        path.write_bytes(pickle.dumps(Planted(mark)))

    state = out / "tune/trial001/checkpoint_000000/algorithm_state.pkl"
    genuine = state.read_bytes()
    state.write_bytes(pickle.dumps(Planted(mark)))
    with pytest.raises(InputError, match="--trust-pickle"):
        rllib_parse.sweep(plan, out, resume=True)
    state.write_bytes(genuine)
    again = rllib_parse.sweep(plan, out, resume=True)
    assert [row["validation_regret"] for row in again["trials"]] == [
        row["validation_regret"] for row in whole["trials"]
    ]
    assert len(list(out.glob("tune/resumed-*/trial001/checkpoint_*"))) == 1 and not mark.exists()


def test_a_checkpoint_names_only_public_paths(made):
    texts = {
        text
        for path in made.rglob("*.pkl")
        for _, text, _ in pickletools.genops(path.read_bytes())
        if isinstance(text, str) and text.startswith("rllib_parse")
    }
    assert "rllib_parse" in texts and not [text for text in texts if text.startswith("rllib_parse.")]
