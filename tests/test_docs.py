"""The manual's links, commands and scripts."""

import contextlib
import json
import re
import shlex
import sys
from types import SimpleNamespace

import pytest

import rllib_parse
from benchmarks import paper_study
from rllib_parse.evaluation.result_files import pooled_figures, read_result
from rllib_parse.runs.presets import read_config
from tests.paths import ROOT

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def script(page, word):
    [code] = [block for block in blocks(page, "python") if word in block]
    return code


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())
    ]
    assert len(links) > 40
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), (page.name, file)
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], (
            page.name,
            anchor,
        )


def test_the_manual_shows_only_names_at_the_root():
    text = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    imported = re.findall(r"\w+", " ".join(re.findall(r"from rllib_parse import (.*)", text)))
    used = set(re.findall(r"rllib_parse\.(\w+)", text)) - {"families"}  # That is a group of entry points.
    assert imported and {*imported, *used} <= set(rllib_parse.__all__)


@pytest.mark.parametrize("preset", ["paper-tuned", "no-cues", "best-rewards", "best"])
def test_the_readmes_table_is_the_leaderboards(preset):
    figures = pooled_figures(read_result(ROOT / f"results/paper-{preset}.json"))["by_task"]["open, height 5"]
    [row] = re.findall(rf"(?m)^\|.*\| `{preset}` \|.*", (ROOT / "README.md").read_text())
    assert row.endswith("| {regret:.2f} ({low:.2f} to {high:.2f}) |".format(**figures))


def test_the_papers_page_is_what_the_studys_results_give():
    assert paper_study.page() == paper_study.PAGE.read_text(encoding="utf-8")


def test_the_tuned_preset_is_the_studys_winner():
    search = paper_study.finished_searches()["height5-long"]
    winner = search.plan.settings(min(search.trials, key=lambda trial: trial.score).settings)
    preset = read_config("paper-tuned")
    for name in winner.keys() - {"track", "height", "seed"}:
        value = winner[name]
        assert preset[name] == (float(f"{value:.3g}") if isinstance(value, float) else value), name


def test_the_tutorial_runs_on_a_small_budget(ray_session, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_encoder.py").write_text(script("docs/tutorial.md", "SumEncoder"))
    lines = "".join(blocks("docs/tutorial.md", "sh")[:-1]).splitlines()  # The last trains five whole runs.
    commands = [line for line in lines if line.startswith("rllib-parse")]
    assert len(commands) == 6
    for line in commands:
        line = line.replace("open", "sample").replace("50000", "512").replace("I like it", "the horse fell")
        done = cli(*shlex.split(line)[1:])
        assert done.status == 0, done.err
    # After 512 steps, the new encoder is far behind a baseline that searches.
    [task] = json.loads((tmp_path / "compare/compare.json").read_text())["against"]["planner"].values()
    results = json.loads((tmp_path / "runs/sum/results.json").read_text())
    assert task["a"]["mean"] == pytest.approx(results["regret"])
    assert task["b"]["mean"] == pytest.approx(results["baselines"]["planner"]["regret"])
    assert "planner is better. A run of sum beats one of planner with probability 0.00" in done.out


def test_ten_lines_log_through_rllibs_callbacks(ray_session, monkeypatch):
    logged, text = {}, script("docs/training.md", "mlflow")
    mlflow = SimpleNamespace(
        start_run=contextlib.nullcontext, log_metrics=lambda row, step: logged.update({step: row})
    )
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    exec(text, {})
    first, *_, last = logged.values()
    assert (
        len(text.splitlines()) <= 10
        and max(logged) >= 10_000
        and last["train_regret"] < first["train_regret"]
    )


def test_the_algorithm_of_one_file_trains(ray_session, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "scaled.py").write_text(script("docs/extending.md", "ScaledLearner"))
    rllib_parse.train(algo="scaled:Scaled", loss_scale=2, steps=128, out=tmp_path / "run")
    assert "loss_scale: 2.0" in (tmp_path / "run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("page", "word"),
    [("docs/chart.md", "gym.make"), ("docs/extending.md", "ModelV2"), ("docs/own-model.md", "CoolGRU")],
)
def test_a_script_prints_its_result(ray_session, capsys, page, word):
    exec(script(page, word), {})
    assert re.search(r"\(S|\d\.\d", capsys.readouterr().out)
