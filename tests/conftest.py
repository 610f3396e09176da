import json
import os
import random
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import rllib_parse
from rllib_parse.cli import main
from tests.paths import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")

# They stand for users' own packages, in this process and in Ray's workers.
OUTSIDE = [str(ROOT / "tests/outside"), str(ROOT / "examples")]
sys.path += OUTSIDE
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*OUTSIDE, os.environ.get("PYTHONPATH")]))


def pytest_runtest_setup(item):
    for marker in ("slow", "thorough"):
        if item.get_closest_marker(marker) and not os.environ.get(
            name := f"RLLIB_PARSE_TEST_{marker.upper()}"
        ):
            pytest.skip(f"set {name}=1 to run it")


@pytest.fixture(scope="session")
def open_corpus():
    root = os.environ.get("RLLIB_PARSE_DATA")
    if not (root and Path(root, "masc").is_dir() and Path(root, "gum").is_dir()):
        pytest.skip("RLLIB_PARSE_DATA does not hold masc and gum")
    return "open"


@pytest.fixture(scope="session")
def gpt2():
    from huggingface_hub import try_to_load_from_cache

    from rllib_parse.envs.agenda.options import GPT2, GPT2_REVISION

    if not isinstance(try_to_load_from_cache(GPT2, "model.safetensors", revision=GPT2_REVISION), str):
        pytest.skip("GPT-2 has not been downloaded")


@pytest.fixture(scope="session")
def task():
    return rllib_parse.load_task("sample", height=4)


@pytest.fixture(scope="session")
def ray_session():
    """One confined Ray for all the tests that train in this process."""
    with rllib_parse.local_ray(num_cpus=6):
        yield


@pytest.fixture(scope="session")
def trained_run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "run"
    results = rllib_parse.train(algo="ppo", hidden_size=32, steps=12000, checkpoint_seconds=0, out=out)
    return SimpleNamespace(path=out, results=results)


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture
def fresh_python():
    def run(code, *arguments, **keywords):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a folder on loopback, to a user who has an empty cache and no data."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("RLLIB_PARSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RLLIB_PARSE_DATA", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{http.server_port}/", requests=requests)
        http.shutdown()


@pytest.fixture
def bucket(monkeypatch):
    """A mock of S3 on loopback. The region and keys are given, so that no client goes looking for them."""
    from moto.server import ThreadedMotoServer

    for name, value in {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
    yield (
        lambda name: f"s3://sweeps/{name}?scheme=http&region=us-east-1&allow_bucket_creation=true&{endpoint}"
    )
    server.stop()


@pytest.fixture(scope="session")
def reader_run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("reader") / "run"
    small = {"hidden_size": 32, "envs_per_runner": 32, "rollout_length": 8, "batch_size": 256, "lr": 0.01}
    rllib_parse.train("reader", steps=16000, validations=0, word_budget=30, out=out, **small)
    return out


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests.tiny_models import tiny_language_model

    return tiny_language_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def garden_treebank(tmp_path_factory):
    """Few of its subjects have a reduced relative, so "raced" leads down the garden path."""
    rng = random.Random(0)

    def noun():
        adjective = rng.choice(["", "", "(JJ old)", "(JJ big)", "(JJ big) (JJ brown)"])
        return f"(DT the) {adjective} (NN {rng.choice(['horse', 'barn', 'dog', 'mill', 'cart', 'cow'])})"

    def verb(tag, words, places):
        phrases = (f"(PP (IN past) (NP {noun()}))" for _ in range(rng.choice(places)))
        return f"(VP ({tag} {rng.choice(words)}) {' '.join(phrases)})"

    def sentence():
        relative = f"(NP {noun()}) {verb('VBN', ['raced', 'ridden', 'ridden'], [1])}"
        subject = relative if rng.random() < 0.15 else noun()
        return f"(S (NP-SBJ {subject}) {verb('VBD', ['raced', 'raced', 'fell'], [0, 1, 1, 2])} (. .))\n"

    (path := tmp_path_factory.mktemp("garden") / "garden.mrg").write_text(
        "".join(sentence() for _ in range(600))
    )
    return path


@pytest.fixture(scope="session")
def searcher_run(ray_session, garden_treebank, tiny_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("searcher") / "run"
    small = {"reader_epochs": 10, "word_budget": 200, "shares": "80/10/10", "steps": 3000}
    rllib_parse.train("searcher", corpus=garden_treebank, language_model=tiny_model, out=out, **small)
    return out
