import re
import shutil
import subprocess

import numpy as np
import pytest

import rllib_parse
from rllib_parse.utils import tables
from tests.reading.test_reading import EXAMPLES, HORSE, RACED, RIDDEN


def test_the_r_script_recovers_a_planted_slope(tmp_path):
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(lme4)"], capture_output=True).returncode
    ):
        pytest.skip("R with lme4 is not installed")
    texts = [RACED, RIDDEN, "The barn fell past the horse."]
    lines = [
        f"{item},{condition},{texts[(item + condition) % 3]}\n" for item in range(6) for condition in range(2)
    ]
    (tmp_path / "stimuli.csv").write_text("item,condition,sentence\n" + "".join(lines))
    words, stream = (
        rllib_parse.read(tmp_path / "stimuli.csv", grammar=HORSE, out=tmp_path / "effort.csv"),
        np.random.default_rng(0),
    )
    times = [
        {"participant": person, **{name: word[name] for name in ("item", "condition", "position")}}
        | {"rt": float(np.exp(5.5 + 0.02 * person + 0.1 * word["steps"] + stream.normal(0, 0.02)))}
        for person in range(10)
        for word in words
    ]
    (tmp_path / "times.csv").write_text(tables.csv_text(times), encoding="utf-8-sig")
    command = ["Rscript", EXAMPLES / "regression.R", "effort.csv", "times.csv"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    slopes = [
        float(re.search(rf"^{name} +(\S+)", printed, re.MULTILINE)[1]) for name in ("steps", "previous_steps")
    ]
    assert slopes == pytest.approx([0.1, 0], abs=0.01)
