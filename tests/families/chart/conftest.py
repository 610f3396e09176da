import random

import pytest

import rllib_parse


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
    stream = random.Random(0)

    def noun():
        adjective = stream.choice(["", "", "(JJ old)", "(JJ big)", "(JJ big) (JJ brown)"])
        return f"(DT the) {adjective} (NN {stream.choice(['horse', 'barn', 'dog', 'mill', 'cart', 'cow'])})"

    def verb(tag, words, places):
        phrases = (f"(PP (IN past) (NP {noun()}))" for _ in range(stream.choice(places)))
        return f"(VP ({tag} {stream.choice(words)}) {' '.join(phrases)})"

    def sentence():
        relative = f"(NP {noun()}) {verb('VBN', ['raced', 'ridden', 'ridden'], [1])}"
        subject = relative if stream.random() < 0.15 else noun()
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
