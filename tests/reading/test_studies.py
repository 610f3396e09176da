import csv
import math
import os
from collections import Counter
from pathlib import Path

import nltk
import numpy as np
import pandas as pd
import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.data.downloads import catalogue
from rllib_parse.evaluation.intervals import mean_interval
from rllib_parse.reading.opening import open_reader
from rllib_parse.reading.readers.weighted.viterbi import ViterbiParser
from rllib_parse.reading.studies import garden_path, natural_stories, regression
from rllib_parse.reading.studies.held_out import treebank_pcfg
from rllib_parse.reading.studies.measure_tests import assign_folds, fit_regressions
from tests.envs.chart.test_reading_variants import WIDE, tree_of
from tests.reading.test_reading import EXAMPLES, HORSE, RACED, RIDDEN, column


@pytest.fixture
def human_data():
    root = Path(os.environ.get("RLLIB_PARSE_DATA", "none"))
    if not ((root / "sap/human_by_item.csv").is_file() and (root / "natural-stories").is_dir()):
        pytest.skip("RLLIB_PARSE_DATA does not hold sap and natural-stories")
    return root


def test_effects_are_aligned_on_each_versions_own_position(tmp_path, monkeypatch):
    (tmp_path / "sap").mkdir()
    (tmp_path / "sap/items_ClassicGP.csv").write_text(
        "item,condition,disambPositionUnamb,unambiguous,disambPositionAmb,ambiguous\n"
        f"4,MVRR_UAMB,10,The barn fell. {RIDDEN} The barn fell.,7,{RACED} The barn fell.\n"
    )
    monkeypatch.setenv("RLLIB_PARSE_DATA", str(tmp_path))
    [pair] = garden_path.read_pairs(open_reader(grammar=HORSE))
    assert (pair.item, pair.construction, pair.effects["steps"], pair.gave_up) == (
        4,
        "MV/RR",
        {-2: 0, -1: 0, 0: 3, 1: 0, 2: 0},
        False,
    )


def test_the_main_verb():
    tree = tree_of("(S (NP (N a)) (VP (VBD knew) (SBAR (S (NP (N b)) (VP (VBD left) (VP (VBD c)))))))")
    assert [garden_path.is_main_verb(tree, token, True) for token in range(5)] == [0, 1, 0, 0, 0]
    assert [garden_path.is_main_verb(tree, token, False) for token in range(5)] == [0, 1, 0, 1, 0]


def made_up_words(slopes):
    rng, words = np.random.default_rng(0), []
    for item in range(8):
        steps = rng.poisson(5, 400)
        for zone, spilt in enumerate(np.convolve(steps, slopes)[:400]):
            word = {
                name: rng.normal()
                for name in (*regression.SPILLOVER_PREDICTORS, *regression.POSITION_PREDICTORS)
            }
            time = 300 + 9 * word["length"] + spilt + rng.normal(0, 10)
            words.append(word | {"item": item, "zone": zone, "steps": steps[zone], "time": time})
    return words


def test_the_regression_finds_a_planted_effect_and_no_other():
    planted, absent = (
        regression.regress(made_up_words(slopes), "steps") for slopes in ([1, 3, 0], [0, 0, 0])
    )
    assert [row["ms_per_step"] for row in planted.slopes] == pytest.approx([1, 3, 0, 4], abs=0.3)
    assert 0 < planted.gain(0.99)[1] < planted.gain()[1] and planted.words == 8 * 398
    assert planted.gain() == pytest.approx(mean_interval(planted.gains.tolist()))
    assert absent.slopes[-1]["low"] < 0 < absent.slopes[-1]["high"] and absent.gain()[0] < 0.002
    with pytest.raises(InputError, match="three are needed"):
        regression.regress(made_up_words([1])[:800], "steps")
    with pytest.raises(InputError, match="only 24 words"):
        regression.regress([word for word in made_up_words([1]) if word["zone"] < 5], "steps")


def test_a_planned_measure_passes_only_if_it_slows_reading():
    words, rng = made_up_words([0]), np.random.default_rng(1)
    for word in words:
        word |= {name: rng.normal() for name in ("open_constituents", "storage_cost", "bottom_up")}
        word["time"] += 5 * (word["open_constituents"] - word["storage_cost"] + word["bottom_up"])
    results = fit_regressions(open_reader(grammar=HORSE), words, language_model=None)
    passes = {row["measure"]: row["passes"] for row in results["planned_tests"]}
    assert passes == {"open_constituents": True, "storage_cost": False}
    assert [(row["measure"], row["role"], row["low"] > 0) for row in results["measures"]] == [
        ("open_constituents", "planned", True),
        ("storage_cost", "planned", True),
        ("steps", "exploratory", False),
        ("bottom_up", "exploratory", True),
    ]


def test_versions_share_a_fold_and_a_lone_text_is_cut_into_ten():
    words = [{"item": item} for item in range(4) for _ in range(5)]
    assign_folds(words, dict(enumerate("abac")))
    assert column(words, "group")[::5] == [0, 1, 0, 2]
    assign_folds(words, dict(enumerate("aaaa")))
    assert column(words, "group") == [index // 2 for index in range(20)]


def test_a_users_corpus_of_one_word_a_row_gives_what_its_texts_give(cli, searcher_run, tmp_path):
    texts = pd.read_csv(EXAMPLES / "garden-paths.csv").ambiguous[:24]
    pd.DataFrame({"item": texts.index, "sentence": texts}).to_csv(tmp_path / "texts.csv", index=False)
    words = pd.DataFrame(rllib_parse.read(tmp_path / "texts.csv", run=searcher_run))
    report = pd.concat([words.assign(participant=name) for name in "ab"], ignore_index=True)
    noise = np.random.default_rng(0).normal(0, 3, len(report))
    report["rt"] = (300 + 20 * report.storage_cost + noise).astype(object)
    report.loc[5, "rt"] = "."
    report = report[["participant", "item", "position", "word", "rt"]].sample(frac=1, random_state=0)
    report.sort_values("item", key=lambda items: items.astype(int)).to_csv(
        tmp_path / "times.csv", index=False
    )

    study = "study", "reading-times", searcher_run, "--times", tmp_path / "times.csv"
    flags = "--language-model", "none", "--out", tmp_path / "study"
    from_words = cli(*study, "--item", "item", *flags, "--json").json()
    from_texts = cli(*study, "--stimuli", tmp_path / "texts.csv", *flags, "--json").json()
    pd.testing.assert_frame_equal(pd.DataFrame(from_words["measures"]), pd.DataFrame(from_texts["measures"]))
    by_measure = {row["measure"]: row for row in from_words["measures"]}
    assert by_measure["storage_cost"]["slope"] == pytest.approx(20, abs=1.5)
    assert by_measure.keys() >= {"embedding_depth", "entropy_reduction", "integration_cost", "left_corner"}
    assert f"{by_measure['storage_cost']['low']:.4f}" in cli(*study, "--item", "item", *flags).out
    for extra, message in (
        ((), "either --stimuli, or --item"),
        (("--item", "story"), "no column 'story' for --item"),
        (("--stimuli", tmp_path / "texts.csv", "--sentence-id", "item"), "need --item"),
    ):
        assert message in cli(*study, *extra, *flags).err


def test_the_pcfgs_parse_is_as_likely_as_nltks():
    examples = rllib_parse.load_task("sample", **WIDE).examples
    pcfg = ViterbiParser(treebank_pcfg([example.tree for example in examples[::2]]))
    grammar, symbols = pcfg.grammar, [*map(nltk.Nonterminal, pcfg.grammar.categories), *pcfg.grammar.words]
    rules = [
        nltk.ProbabilisticProduction(symbols[lhs], [symbols[child] for child in rhs], prob=math.exp(score))
        for (lhs, rhs), score in zip(grammar.rules, pcfg.scores, strict=True)
    ]
    parser, compared = nltk.ViterbiParser(nltk.PCFG(symbols[grammar.start], rules)), Counter()
    for example in [example for example in examples[1::2] if len(example.words) < 8][::20]:
        words = [grammar.names[symbol] for symbol in grammar.encode(example.words)]
        theirs, ours = next(parser.parse(words), None), pcfg.best_parse(words)
        assert (
            theirs and tree_of((theirs[0] if grammar.has_added_root else theirs).pformat()).brackets()
        ) == (ours and ours.tree.brackets())
        assert not ours or ours.log_probability == pytest.approx(math.log2(theirs.prob()))
        compared[bool(ours)] += 1
    assert compared[True] > 10


def test_the_held_out_study_agrees_with_evaluate(cli, reader_run, tmp_path):
    results = cli("study", "held-out", reader_run, "--out", tmp_path, "--json").json()
    whole, _, pcfg = results["accuracy"]
    evaluated = rllib_parse.evaluate(reader_run)
    assert whole["f1"] == pytest.approx(evaluated["f1"]) and whole["low"] < whole["f1"] < whole["high"]
    assert whole["f1"] > 0.7 > evaluated["baselines"]["random"]["f1"] and pcfg["f1"] > 0.7
    steps, extra = results["effort"]  # On so few words, the difference may have either sign.
    assert steps["low"] < steps["after_wrong"] - steps["after_right"] < steps["high"]
    assert 0 < steps["wrong_tokens"] < steps["right_tokens"] and extra["after_right"] < steps["after_right"]
    assert "does not apply" in cli("study", "held-out", reader_run, "--human", "x").err


def test_the_garden_path_study_on_the_benchmark(cli, reader_run, human_data, tmp_path):
    done = cli(
        "study",
        "garden-path",
        reader_run,
        "--human",
        human_data / "sap/human_by_item.csv",
        "--out",
        tmp_path,
        "--json",
    )
    results = done.json()
    assert [row["pairs"] for row in results["outcomes"]] == [24] * 3 and results["correlations"][-1][
        "pairs"
    ] == 72
    with (tmp_path / "garden_path_items.csv").open() as file:
        steps = [
            float(row["steps"])
            for row in csv.DictReader(file)
            if (row["construction"], row["region"]) == ("NP/S", "0")
        ]
    assert results["effects"][0]["steps"] == pytest.approx(np.mean(steps))
    assert (tmp_path / "garden_path.png").read_bytes().startswith(b"\x89PNG")


def word_table(human_data):
    path = human_data / "natural-stories/processed_wordinfo.tsv"
    return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False).sort_values(
        ["item", "zone"]
    )


def test_a_storys_words_get_the_times_that_are_listed_under_the_words_before(tmp_path, monkeypatch):
    (folder := tmp_path / "natural-stories").mkdir()
    monkeypatch.setenv("RLLIB_PARSE_DATA", str(tmp_path))
    for name in catalogue()["natural-stories"].files:
        (folder / name).touch()
    places = [(item, zone) for item in (1, 2, 3) for zone in range(1, 232 if item == 3 else 22)]
    words = pd.DataFrame(places, columns=["item", "zone"])
    words["word"] = [RACED.split()[(zone - 1) % 7] for zone in words.zone]
    words["meanItemRT"] = 1000 * words["item"] + words.zone
    for name in ("all_stories.tok", "processed_wordinfo.tsv"):
        words.to_csv(folder / name, sep="\t", index=False)
    reader = open_reader(grammar=HORSE)
    monkeypatch.setattr(natural_stories, "open_reader", lambda run: reader)
    monkeypatch.setattr(natural_stories, "_garden_path_times", lambda *_: [])
    rllib_parse.natural_stories(language_model="none", out=tmp_path)
    times = pd.read_csv(tmp_path / "natural_stories_words.csv").set_index(["item", "zone"]).time
    assert list(times.index[times.isna()]) == [(1, 1), (2, 1), (3, 1), (3, 230)]
    assert all(time == 1000 * item + zone - 1 for (item, zone), time in times.dropna().items())


def test_in_every_story_the_last_word_is_slow_and_a_word_cannot_slow_the_one_before(human_data):
    words = word_table(human_data)
    times = natural_stories.mean_times(human_data / "natural-stories/processed_wordinfo.tsv")
    words["time"] = [times.get(place) for place in zip(words["item"], words.zone, strict=True)]
    words["part"] = (words["item"] == 3) & (words.zone > 230)  # After the blank screen.
    for _, story in words.groupby(["item", "part"]):
        lengths = story.word.str.len()[:-1]
        earlier, same, later = (lengths.corr(story.time[:-1].shift(-lag)) for lag in (-1, 0, 1))
        assert earlier < 0.12 < min(same, later)
    assert (words.groupby("item").time.last() > words.groupby("item").time.median()).all()


@pytest.mark.slow
def test_natural_stories_with_a_users_surprisal(reader_run, human_data, tmp_path):
    # Another average of the same times stands in for a very good surprisal.
    table, times = word_table(human_data), tmp_path / "surprisal.csv"
    table["gmeanItemRT"] = table.groupby("item").gmeanItemRT.shift(fill_value=400)
    table[["item", "zone", "gmeanItemRT"]].to_csv(times, index=False)
    [fit] = rllib_parse.natural_stories(
        reader_run, surprisal=times, column="gmeanItemRT", language_model="none"
    )["fit"]
    assert (fit["words"], fit["stories"]) == (10256 - 20 - 1, 10) and fit["r2_without"] > 0.8
