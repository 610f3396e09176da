"""docs/reading-times.md, from installing to R."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rllib_parse
from tests.paths import ROOT
from tests.reading.test_reading import EXAMPLES, HORSE
from tests.test_docs import blocks, script


@pytest.fixture(scope="module")
def lme4():
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(lme4)"], capture_output=True).returncode
    ):
        pytest.skip("R with lme4 is not installed")


def run(command, folder, **keywords):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout


def plant_times(folder, measure):
    """Each unit of the measure costs a tenth more time."""
    words = pd.read_csv(folder / "effort.csv").merge(pd.DataFrame({"participant": range(30)}), "cross")
    noise = np.random.default_rng(0).normal(0, 0.002, len(words))
    words["rt"] = np.exp(5.5 + 0.01 * words.participant + 0.1 * words[measure] + noise)
    columns = ["participant", "item", "condition", "position", "rt"]
    words[columns].to_csv(folder / "times.csv", index=False, encoding="utf-8-sig")


def slopes(printed, measure):
    return [float(re.search(rf"(?m)^{name} +(\S+)", printed)[1]) for name in (measure, f"previous_{measure}")]


@pytest.mark.usefixtures("gpt2", "lme4")
def test_the_guide_runs_from_an_installed_package(tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(ROOT / "rllib_parse", copy / "rllib_parse", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    install, *commands = blocks("docs/reading-times.md", "sh")
    assert install.endswith("\npip install .\n")
    # The tests have no network, so the dependencies are this environment's.
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", site]
    run([sys.executable, "-m", "pip", "install", ".", *offline], copy)
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    env = os.environ | {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    where = run([sys.executable, "-c", "import rllib_parse; print(rllib_parse.__file__)"], tmp_path, env=env)
    assert where.startswith(str(site))

    printed = []
    for command in commands:
        if "regression.R" in command:
            plant_times(tmp_path, "belief_update")
        printed.append(run(["bash", "-ec", command], tmp_path, env=env))
    sentences, passages = (text for text in printed if "Chisq" in text)
    assert slopes(sentences, "belief_update") == pytest.approx([0.1, 0], abs=0.01)
    assert "previous_lm_surprisal" in sentences and len(list(tmp_path.glob("*.html"))) == 1
    assert float(re.search(r"(?m)^with_measure .* (\S+)\s*$", passages)[1]) > 0.05

    effort = pd.read_csv(tmp_path / "effort.csv").query("position == 7")
    updates = effort.pivot(index="item", columns="condition", values="belief_update")
    assert len(updates) == 6 and updates.ambiguous.min() > 6 and updates.unambiguous.max() < 1

    # The script finds an effect that is planted in the next word's times.
    words = pd.read_csv(tmp_path / "words.csv", na_values=".")
    words["IA_FIRST_RUN_DWELL_TIME"] *= np.exp(0.2 * words.storage_cost_lag1)
    words.to_csv(tmp_path / "words.csv", index=False)
    planted = run(["Rscript", "examples/interest-areas.R", "words.csv", "storage_cost"], tmp_path)
    assert float(re.search(r"(?m)^storage_cost_lag1 +(\S+)", planted)[1]) == pytest.approx(0.2, abs=0.05)


@pytest.mark.usefixtures("gpt2")
def test_the_notebook_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(script("docs/reading-times.md", "TextReader"), variables := {})
    report, words, prefix = (variables[name] for name in ("report", "words", "prefix"))
    pd.testing.assert_frame_equal(words[list(report)], report)
    assert words.groupby(["passage", "IA_ID"]).belief_update.nunique().eq(1).all()
    assert prefix.belief_update.iloc[-1] < 0.1 and prefix.storage_cost.isna().all()


@pytest.mark.usefixtures("lme4")
@pytest.mark.parametrize(("named", "measure"), [([], "steps"), (["completes"], "completes")])
def test_the_script_takes_another_readers_measures(tmp_path, named, measure):
    rllib_parse.read(EXAMPLES / "stimuli.csv", grammar=HORSE, out=tmp_path / "effort.csv")
    plant_times(tmp_path, measure)
    printed = run(["Rscript", EXAMPLES / "regression.R", "effort.csv", "times.csv", *named], tmp_path)
    assert slopes(printed, measure) == pytest.approx([0.1, 0], abs=0.01)
