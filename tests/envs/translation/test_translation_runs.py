import os
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import sacrebleu

import rllib_parse
from rllib_parse import InputError
from rllib_parse.envs.translation import translator
from rllib_parse.envs.translation.corpus import read_lines, sample_lines, tokens_of
from rllib_parse.envs.translation.table import build_offer_tables, decode_offer_table
from rllib_parse.envs.translation.translator import TranslationModels
from tests.tiny_models import tiny_translator

ID, SINGS = "rllib_parse/Translation-v0", "Ein Mann, der ein Buch liest, singt ein Lied."


@pytest.fixture(scope="module")
def run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("translation") / "run"
    rllib_parse.train("best", env="translation", steps=6000, validations=0, out=out)
    return out


def write_pair(folder, lines):
    paths = [folder / "a.de", folder / "a.en"]
    for path, side in zip(paths, zip(*lines, strict=True), strict=True):
        path.write_text("".join(f"{line}\n" for line in side))
    return paths


def test_the_whole_chain_learns(cli, run):
    results = cli("evaluate", run, "--json").json()
    others = results["baselines"]
    assert list(others) == ["batch", "monotone", *(f"wait-{k}" for k in range(1, 8)), "random", "oracle"]
    assert others["batch"]["bleu"] > 80 and "tok:13a" in results["bleu_signature"]
    assert max(others[name]["return"] for name in ("batch", "random", "wait-3")) < results["return"]
    assert results["return"] <= others["oracle"]["return"] == pytest.approx(results["optimal_return"])
    assert others["batch"]["average_lagging"] == pytest.approx(results["steps"])


@pytest.mark.usefixtures("ray_session")
@pytest.mark.parametrize("algo", ["dagger", "ppo", "dqn"])
def test_the_other_algorithms_train(algo, tmp_path, recwarn):
    results = rllib_parse.train(env="translation", algo=algo, steps=8000, validations=0, out=tmp_path / "run")
    assert results["return"] > results["baselines"]["random"]["return"]
    assert not [warning for warning in recwarn if "no effect" in str(warning.message)]


def test_it_keeps_the_protocol():
    rllib_parse.check_family("translation")


def test_the_agents_pairs_are_kept_from_the_translator(monkeypatch):
    from rllib_parse.envs.translation.translator import TranslationModels

    taught, trained = [], TranslationModels.trained
    monkeypatch.setattr(
        TranslationModels, "trained", lambda pairs, *rest: taught.extend(pairs) or trained(pairs, *rest)
    )
    task = rllib_parse.load_task(env="translation")
    assert len(taught) + len(task.examples) == len(sample_lines()) and task.split_sizes()["train"] > 50
    assert {source for source, _ in taught}.isdisjoint(pair.words for pair in task.examples)


def test_nothing_unread_leaks_and_a_missing_guess_is_masked():
    env, seen = gym.make(ID, render_mode="ansi"), []
    for ending in ("ein buch liest , singt ein lied .", "einen ball"):
        observations = [env.reset(options={"sentence": f"eine frau , die {ending}"})[0]]
        seen.append(observations + [env.step(action)[0] for action in (1, 2, 0)])
    for observation, other in zip(*seen, strict=True):
        assert all(np.array_equal(observation[name], other[name]) for name in observation)
    assert [observation["action_mask"].tolist() for observation in seen[0][::3]] == [
        [1, 1, 1, 0],
        [1, 1, 1, 1],
    ]
    assert "next word  eine frau [" in env.render()
    env.reset(options={"sentence": "eine frau singt"})
    assert env.step(3)[1] == -2


def test_translate_is_what_evaluate_scores(cli, run, tmp_path):
    lines = [
        *sample_lines()[:20],
        ("", "an empty line"),
        (SINGS, "A man who reads a book sings a song."),
        ("ein kind", ""),
    ]
    source, reference = write_pair(tmp_path, lines)
    clean = reference.read_text().splitlines()
    reference.write_text(reference.read_text() + " \n\n")
    results = cli("evaluate", run, "--source", source, "--reference", reference, "--json").json()
    assert cli("translate", "--run", run, "--file", source, "--out", tmp_path / "said").status == 0
    said = (tmp_path / "said").read_text().splitlines()
    assert results["episodes"] == len(said) == 23 and said[20] == "" and said[21].startswith("a man who")
    wanted = sacrebleu.corpus_bleu(said, [clean], lowercase=True)
    assert results["bleu"] == pytest.approx(wanted.score)


def test_words_are_answered_as_they_arrive(run):
    command = [sys.executable, "-m", "rllib_parse", "translate", "--run", run]
    [row] = rllib_parse.translate(SINGS, run=run)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for event in row["events"][:-1]:
            process.stdin.write(f"{event['word']} ")
            process.stdin.flush()
            guess = [f"[{event['guess']}?]"] * bool(event["guess"])
            shown = [event["word"], *guess, *event["action"].split(), *event["said"].split()]
            assert process.stdout.readline().split() == shown
        assert process.communicate()[0].split()[0] == "end"


def test_a_run_and_its_export_need_no_cache(run, tmp_path, monkeypatch):
    export, wanted = rllib_parse.export(run, tmp_path / "export"), rllib_parse.evaluate(run)["return"]
    monkeypatch.setattr("rllib_parse.utils.cache.cache_folder", lambda: tmp_path / "empty")
    monkeypatch.setattr("rllib_parse.envs.translation.networks.fit", None)
    assert rllib_parse.translate(SINGS, run=export) == rllib_parse.translate(
        SINGS, run=shutil.copytree(run, tmp_path / "moved")
    )
    assert rllib_parse.evaluate(export, corpus="sample")["return"] == wanted


def test_bad_input_is_named(cli, run, trained_run, tmp_path):
    source, reference = write_pair(tmp_path, sample_lines()[:3])
    reference.write_text("one\n\n")
    for arguments, message in (
        (
            ["evaluate", run, "--source", source, "--reference", reference],
            f"has 3 lines and {reference} has 2",
        ),
        (["evaluate", run, "--source", source], "go together"),
        (["evaluate", run, "--translator-epochs", 1], "cannot change"),
        (
            ["evaluate", trained_run.path, "--source", source, "--reference", source],
            "do not apply to the chart",
        ),
        (["stats", "--env", "translation", "--corpus", source], "two line-aligned files"),
        (["stats", "--env", "translation", "--corpus", reference, "--corpus", reference], "too few"),
        (["stats", "--env", "translation", "--translator", "os:sep"], "cannot be called"),
        (["translate", "--run", trained_run.path, "ein mann"], "--env translation"),
        (["translate", "--run", run, "ein " * 201], "past the limit of 200"),
        (["parse", "--run", run, "ein mann"], "translate"),
    ):
        done = cli(*arguments)
        assert done.status == 1 and message in done.err


def test_files_as_people_save_them(tmp_path):
    clean = [("eine", "ärztin", "."), (), ("it", "'s", '"', "3.5", "t-shirts", '"')]
    for number, data in enumerate(
        [
            "eine ärztin .\n\nit &apos;s &quot; 3.5 t-shirts &quot;\n".encode(),
            "eine a\u0308rztin.\r\n \r\nit\u2019s \u201c3.5\u00a0t-shirts\u201d".encode("utf-16"),
            'eine\u2028ärztin.\r\rit\'s\t"3.5 t-shirts"\r'.encode("utf-8-sig"),
        ]
    ):
        (path := tmp_path / str(number)).write_bytes(data)
        assert read_lines(path) == clean


def test_multi30k_is_read_by_its_own_splits_and_tokens():
    from rllib_parse.envs.translation.corpus import read_pairs
    from rllib_parse.envs.translation.options import TranslationTaskOptions

    if not os.path.isdir(os.path.join(os.environ.get("RLLIB_PARSE_DATA", "none"), "multi30k")):
        pytest.skip("RLLIB_PARSE_DATA does not hold multi30k")
    pairs = read_pairs(TranslationTaskOptions(corpus="multi30k"))
    assert [sum(pair.split == split for pair in pairs) for split in ("train", "validation", "test")] == [
        29000,
        1014,
        1000,
    ]
    assert all(tokens_of(" ".join(pair.reference)) == pair.reference for pair in pairs)


def test_a_users_translator(tmp_path, monkeypatch):
    (tmp_path / "shouting.py").write_text(
        "def loud(texts): return [t[::-1].upper() for t in texts]\ndef lost(_): return []\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    options = {
        "corpus": write_pair(tmp_path, sample_lines()[:12]),
        "env": "translation",
        "translator_epochs": 1,
    }
    pair = rllib_parse.load_task(**options, translator="shouting:loud", translator_prompt="so ").examples[0]
    assert decode_offer_table(pair.table)[0][0].words == (pair.words[0][::-1], "os")
    with pytest.raises(InputError, match="one text for each"):
        rllib_parse.load_task(**options, translator="shouting:lost")
    task = rllib_parse.load_task(**options, translator=tiny_translator(tmp_path / "model"))
    assert (
        any(row[0].words for row in decode_offer_table(task.examples[0].table))
        and "translator" not in task.parts.networks
    )


def test_a_word_keeps_its_combining_marks():
    assert tokens_of("यह एक किताब है।") == ("यह", "एक", "किताब", "है", "।")


@pytest.mark.parametrize("words", ["今天 天气 很 好 我们 去 公园 。", "วันนี้ อากาศ ดี มาก"])
def test_text_that_is_not_split_into_words_is_refused(tmp_path, words):
    (path := tmp_path / "a.txt").write_text(words, encoding="utf-8")
    assert read_lines(path) == [tuple(words.split())]
    path.write_text(words.replace(" ", ""), encoding="utf-8")
    with pytest.raises(InputError, match="not split into words"):
        read_lines(path)


def test_pairs_that_only_the_translator_saw_count_as_trained_on(run, tmp_path):
    task = rllib_parse.load_policy(run).task
    agents = {" ".join(pair.words).lower() for pair in task.examples}
    pairs = [pair for pair in sample_lines() if " ".join(tokens_of(pair[0])).lower() not in agents][:3]
    pairs.append(("ganz neu", "all new"))
    for side, name in enumerate(["source", "reference"]):
        (tmp_path / name).write_text("\n".join(pair[side].upper() for pair in pairs), encoding="utf-8")
    with pytest.warns(UserWarning, match="3 of the 4"):
        results = rllib_parse.evaluate(run, source=tmp_path / "source", reference=tmp_path / "reference")
    assert results["trained_on"] == 3


def test_no_cache_outlives_a_changed_translator(monkeypatch):
    parts = TranslationModels.trained([(("ein", "wort"), ("a", "word"))], 1, "mine:translate", "")
    sources = [("wort", str(number)) for number in range(20)]
    for answer in ("old", "new"):

        def translate(texts, answer=answer):
            return [answer if "19" in text else text for text in texts]

        monkeypatch.setattr(translator, "load_external_translator", lambda _, translate=translate: translate)
        assert decode_offer_table(build_offer_tables(parts, sources)[-1])[-1][0].words == (answer,)
