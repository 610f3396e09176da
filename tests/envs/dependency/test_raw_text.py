"""Parsing text with no tags: the segmenter, the tagging model and a pretrained encoder."""

import random
import textwrap
import unicodedata

import conllu
import gymnasium as gym
import numpy as np
import pytest
import torch

import rllib_parse
from rllib_parse.envs.dependency.conllu import read_conllu, text_of
from rllib_parse.envs.dependency.multiword import WordSplitter
from rllib_parse.envs.dependency.pretrained_vectors import WordEncoder
from rllib_parse.nn.building import build_model, model_options
from tests.tiny_models import tiny_masked_model, tiny_translator


def invented_sentence(rng):
    """A sentence of a language with free word order, whose endings alone show a word's tag and role.

    Its stems hardly ever repeat. Half its verbs have the clitic `'na`, and its sentences end in `!`.
    """

    def stem():
        return "".join(rng.choices("bdfgklmprt", k=4))

    words = [
        (stem() + "os", "NOUN", "nsubj"),
        (stem() + "um", "NOUN", "obj"),
        (stem() + "it", "VERB", "root"),
    ]
    rng.shuffle(words)
    verb = 1 + [tag for _, tag, _ in words].index("VERB")
    has_clitic = rng.random() < 0.5
    words[verb:verb] = [("'na", "PART", "advmod")] * has_clitic
    words.append(("!", "PUNCT", "punct"))
    lines = []
    for number, (word, tag, label) in enumerate(words, 1):
        misc = "SpaceAfter=No" if number == len(words) - 1 else "_"
        if number == verb and has_clitic:
            spacing = "SpaceAfter=No" if number == len(words) - 2 else "_"
            lines.append([f"{verb}-{verb + 1}", word + "'na", *"_______", spacing])
        misc = "_" if tag == "PART" else misc
        lines.append([number, word, "_", tag, "_", "_", 0 if number == verb else verb, label, "_", misc])
    return "".join("\t".join(map(str, line)) + "\n" for line in lines) + "\n"


def invented_text(count, seed):
    rng = random.Random(seed)
    return "".join("# newpar\n" * (number % 4 == 0) + invented_sentence(rng) for number in range(count))


def written(block):
    return text_of(block.tokens()).strip()


UNSEEN = read_conllu(invented_text(12, seed=1), "unseen")
SMALL = {
    "dropout": 0.1,
    "batch_size": 64,
    "lr": 0.01,
    "env": "dependency",
    "hidden_size": 32,
    "envs_per_runner": 16,
    "rollout_length": 16,
    "validations": 0,
}


@pytest.fixture(scope="module")
def treebank(tmp_path_factory):
    (path := tmp_path_factory.mktemp("language") / "invented.conllu").write_text(invented_text(400, seed=0))
    return path


@pytest.fixture(scope="module")
def run(ray_session, treebank):
    out = treebank.with_name("run")
    rllib_parse.train("best", corpus=treebank, **SMALL, steps=16_000, out=out)
    return out


def without_comments(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def test_raw_text_is_split_tagged_and_parsed_as_the_treebank_would_be(run):
    parses = rllib_parse.parse(" ".join(map(written, UNSEEN)), run=run)
    assert without_comments(parses.text) == without_comments(invented_text(12, seed=1))
    assert [sentence.metadata["text"] for sentence in conllu.parse(parses.text)] == list(map(written, UNSEEN))


def test_tags_in_the_input_are_kept_and_a_list_of_words_is_not_split(run, tmp_path):
    (tmp_path / "a.conllu").write_text("1\tblos\t_\tODD\t_\t_\t_\t_\t_\t_\n2\tgrit\t_\t_\t_\t_\t_\t_\t_\t_\n")
    [sentence] = conllu.parse(rllib_parse.parse(run=run, file=tmp_path / "a.conllu").text)
    assert [(word["upos"], word["xpos"]) for word in sentence] == [("ODD", None), ("VERB", None)]
    words = ["blos", "grit'na", "!", "blum", "!"]
    assert [row["words"] for row in rllib_parse.parse([words], run=run)] == [words]


def test_tags_in_the_input_are_used(ray_session, tmp_path):
    # Only the tags tell which of two like words is the head.
    def sentence(number):
        rows = (
            [("NOUN", 2, "dep"), ("VERB", 0, "root")]
            if number % 2
            else [("VERB", 0, "root"), ("NOUN", 1, "dep")]
        )
        lines = (
            f"{n}\tw\t_\t{tag}\t_\t_\t{head}\t{label}\t_\t_\n" for n, (tag, head, label) in enumerate(rows, 1)
        )
        return "".join(lines) + "\n"

    (corpus := tmp_path / "a.conllu").write_text("".join(map(sentence, range(20))))
    rllib_parse.train("best", corpus=corpus, shares="1/0/0", **SMALL, steps=6000, out=tmp_path / "run")
    assert [row["heads"] for row in rllib_parse.parse(run=tmp_path / "run", file=corpus)[:2]] == [
        [0, 1],
        [2, 0],
    ]


def test_a_wrapped_file_gives_the_same_parses_and_short_lines_stay_apart(run, tmp_path):
    paragraphs = [" ".join(map(written, blocks)) for blocks in (UNSEEN[:8], UNSEEN[8:])]
    (tmp_path / "wrapped.txt").write_text("\n\n".join(textwrap.fill(text, 64) for text in paragraphs))
    with pytest.warns(rllib_parse.InputWarning, match="seem wrapped"):
        wrapped = rllib_parse.parse(run=run, file=tmp_path / "wrapped.txt")
    assert wrapped.text == rllib_parse.parse(paragraphs, run=run).text
    (tmp_path / "lines.txt").write_text(5 * "blos grit blum\n")
    assert len(rllib_parse.parse(run=run, file=tmp_path / "lines.txt")) == 5


def test_the_rows_of_a_table_stay_apart_however_like_wrapped_lines_they_look(run, tmp_path):
    rows = textwrap.wrap(" ".join(map(written, UNSEEN[:8])), 64)
    (tmp_path / "rows.csv").write_text("\n".join(["sentence", *rows]))
    assert (
        rllib_parse.parse(run=run, file=tmp_path / "rows.csv").text == rllib_parse.parse(rows, run=run).text
    )


def test_each_sentence_of_a_cell_has_its_row_and_no_character_is_lost(run, tmp_path):
    odd = "漢字 👩‍👩‍👧 e\u0301\u200b 1,5% <b>"
    (tmp_path / "a.csv").write_text(
        f'item,sentence\n1,{written(UNSEEN[0])} {written(UNSEEN[1])}\n2,\n3,"{odd}"\n', encoding="utf-8"
    )
    with pytest.warns(rllib_parse.InputWarning, match="sentence 3: not parsed, because it has no words"):
        rows = rllib_parse.parse(run=run, file=tmp_path / "a.csv")
    assert [row["fields"]["item"] for row in rows[:4]] == ["1", "1", "2", "3"]
    assert "".join("".join(word for row in rows[3:] for word in row["words"]).split()) == "".join(odd.split())


def test_an_export_parses_raw_text_and_plays_another_corpus(run, tmp_path):
    text = " ".join(map(written, UNSEEN[:2]))
    export = rllib_parse.export(run, tmp_path / "export")
    assert rllib_parse.parse(text, run=export).text == rllib_parse.parse(text, run=run).text
    (tmp_path / "test.conllu").write_text(invented_text(12, seed=1))
    with pytest.warns(rllib_parse.InputWarning):
        assert rllib_parse.evaluate(export, corpus=tmp_path / "test.conllu", split="all")["las"] == 100
    with pytest.raises(rllib_parse.InputError, match="'pretrained' cannot change"):
        rllib_parse.evaluate(run, pretrained="bert")


def test_multiword_tokens_follow_the_treebank():
    tokens = [(f"{name}'s", (name, "'s")) for name in ("Ann", "Bo", "Cy", "Di")]
    tokens += [("au", ("à", "le")), ("McD's", ("McD's",)), ("its", ("it", "s")), ("cats", ("cats",))]
    splitter = WordSplitter.train(tokens)
    assert splitter.words("Zorb\u2019S") == ("Zorb", "\u2019S")
    assert splitter.words(unicodedata.normalize("NFD", "Zoé's")) == ("Zoé", "'s")
    assert splitter.words("Au") == ("À", "le")
    assert [splitter.words(token) for token in ("McD's", "dogs", "'s")] == [("McD's",), ("dogs",), ("'s",)]


def test_a_pretrained_vector_depends_on_its_sentence_alone_at_any_length(tmp_path):
    encoder = WordEncoder(tiny_masked_model(tmp_path))
    short, long = ["the", "old", "horse"], 400 * ["barn", "fell"]
    [alone] = encoder.vectors([short])
    in_batch, long_vectors, reordered = encoder.vectors([short, long, short[::-1]])
    assert alone.shape == (3, 8) and np.abs(alone.astype(int) - in_batch).max() <= 1
    assert np.abs(alone[1].astype(int) - reordered[1]).max() > 1
    assert long_vectors.shape == (800, 8) and (long_vectors.std(1) > 1).all()


def test_a_parser_reads_a_pretrained_encoder_through_every_interface(
    ray_session, treebank, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tiny_masked_model(tmp_path / "bert")
    options = {
        "corpus": treebank,
        **SMALL,
        "steps": 16_000,
        "pretrained": "bert",
    }
    assert rllib_parse.train("best", **options, out=tmp_path / "run")["las"] > 90
    with pytest.raises(rllib_parse.InputError, match="cannot use --pretrained"):
        rllib_parse.train("best", **options, encoder="window", out=tmp_path / "window")
    monkeypatch.chdir(treebank.parent)
    policy = rllib_parse.load_policy(tmp_path / "run")
    env = gym.make("rllib_parse/Dependency-v0", task=policy.task, split="test")
    observation, info = env.reset(options={"index": 0})
    words = policy.task.examples[policy.task.indices("test")[0]].words
    [vectors] = WordEncoder(str(tmp_path / "bert")).vectors([words])
    assert observation in env.observation_space
    assert np.abs(observation["words"][1 : 1 + len(words), -8:] - vectors).max() <= 1
    while not info:
        observation, *_, info = env.step(policy.act(observation))
    [parse] = rllib_parse.parse([words], run=tmp_path / "run")
    assert parse["heads"] == list(read_conllu(info["parse"], "parse")[0].tree().heads)


def test_options_that_do_not_fit_are_refused(cli, tmp_path):
    for flags, cause in {
        ("--encoder", "tagging"): "add --raw-text",
        ("--pretrained", "bert"): "--pretrained needs --raw-text",
        ("--raw-text", "--pretrained", tiny_translator(tmp_path / "t5")): "is not a text encoder",
    }.items():
        done = cli("train", "--env", "dependency", *flags, "--out", tmp_path / "run")
        assert done.status == 1 and cause in done.err and not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoder", ["window", "wide", "tagging"])
def test_a_model_scores_the_empty_observations_that_rllib_probes_with(encoder):
    env = gym.make("rllib_parse/Dependency-v0", raw_text=True).unwrapped
    family = env.task.family
    model = build_model(env.task, model_options(family, {"encoder": encoder, "hidden_size": 8}))
    zeros = {name: torch.zeros(2, *space.shape) for name, space in env.observation_space.items()}
    scores, _ = model.score_padded(zeros, family, masked=-1e9)
    assert scores.shape == (2, env.action_space.n) and scores.isfinite().all()


def test_any_loss_on_the_scores_also_trains_the_tagger():
    env = rllib_parse.make_packed("rllib_parse/Dependency-v0", raw_text=True)
    model = build_model(env.task, model_options(env.task.family, {"encoder": "tagging", "hidden_size": 8}))
    env.reset(0, env.examples[0])
    model(model.tensors(env.observe(np.arange(1)))).candidates.sum().backward()
    assert model.tag_output.weight.grad.abs().max() > 0
