import csv
import os
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.envs.agenda.language_model import language_model, surprisals
from rllib_parse.envs.agenda.options import SearcherTaskOptions
from rllib_parse.envs.agenda.trees import read_trees
from rllib_parse.reading.readers.search.readings import SEARCH_MEASURES
from tests.reading.test_reading import EXAMPLES, RACED, RIDDEN, column, measures


def test_sentences_parse_together_as_they_do_alone(searcher_run, monkeypatch):
    monkeypatch.setattr("rllib_parse.envs.agenda.parse.BATCH", 3)
    texts, parse = [RACED, "the old " * 20, RIDDEN, RACED], partial(rllib_parse.parse, run=searcher_run)
    rows = parse(texts, max_sentence=12)
    assert [bool(row["tree"]) for row in rows] == [True, False, True, True]
    for row, text in zip(rows, texts, strict=True):
        [alone] = parse(text, max_sentence=12)
        assert (row["tree"], row["steps"]) == (alone["tree"], alone["steps"])


def test_it_repairs_a_garden_path(searcher_run):
    raced, ridden = (
        rllib_parse.read([text], run=searcher_run, order="best-first") for text in (RACED, RIDDEN)
    )
    [row] = rllib_parse.parse(RACED, run=searcher_run, order="best-first")
    assert "(VP (VBN raced)" in row["tree"] and row["tree"].endswith("(VP (VBD fell)) (. .))")
    assert row["steps"] == sum(column(raced, "steps"))
    assert raced[-1]["reach"] >= 4 > ridden[-1]["reach"]
    assert all(
        raced[-1][name] > ridden[-1][name]
        for name in ("steps", "off_path", "reopens", "belief_update", "syntactic_surprisal")
    )
    for word in raced + ridden:
        assert (
            word["steps"]
            == word["predicts"] + word["completes"]
            > word["off_path"]
            >= 0
            <= word["syntactic_surprisal"]
        )


def test_the_columns(searcher_run, tiny_model):
    rows = rllib_parse.read([f"{RACED} The zebra fell.", ""], run=searcher_run)
    assert list(rows[0]) == list(rows[-1]) and set(SEARCH_MEASURES) < set(rows[0])
    assert list(rows[0])[-6:] == ["tag", "unknown", "gave_up", "note", "language_model", "reader_version"]
    assert column(rows, "sentence_number") == [1] * 7 + [2] * 3 + [None]
    words = re.findall(r" ?\S+", rows[0]["sentence"])
    assert column(rows[:-1], "lm_surprisal") == pytest.approx(
        surprisals(language_model(tiny_model), [words])[0], abs=1e-4
    )
    assert [row["word"] for row in rows if row["unknown"]] == ["zebra"]
    [version] = set(column(rows, "reader_version"))
    assert version.startswith("searcher-") and version.endswith(f"(rllib-parse {rllib_parse.__version__})")
    [*_, hurried] = rllib_parse.read(["the the past fell the"], run=searcher_run, word_budget=2)
    assert hurried["gave_up"] == 1 and "2 expansions did not read it" in hurried["note"]
    assert "--max-sentence" in rllib_parse.read([RACED], run=searcher_run, max_sentence=3)[0]["note"]


def test_a_search_that_passes_its_budget_is_flagged(searcher_run):
    text, options = RACED.removesuffix("."), {"run": searcher_run, "order": "best-first"}
    *easy, hardest = sorted(column(rllib_parse.read([f"{text} past"], **options), "steps")[:-1])
    assert hardest > max(easy) + 1
    for budget, flags in ((hardest, [0] * 7), (hardest - 1, [0] * 6 + [1])):
        rows = rllib_parse.read([f"{text} past"], word_budget=budget, **options)[:-1]
        assert column(rows, "gave_up") == list(map(bool, column(rows, "note"))) == flags
    [row] = rllib_parse.parse(f"{text} past", word_budget=hardest - 1, **options)
    assert "past its budget at 'fell'" in row["note"]


@pytest.mark.parametrize("options", [{"order": "best-first"}, {"order": "learned"}, {"samples": 2}], ids=str)
def test_no_row_but_the_last_depends_on_later_words(searcher_run, options):
    words = f"The old dog's owner, Mr. Blick, saw a horse. {RACED}".split()
    texts = [" ".join(words[:size]) for size in range(len(words), 1, -1)]
    rows = measures(rllib_parse.read(texts, run=searcher_run, word_budget=50, **options))
    whole = rows
    for text in texts:
        prefix_rows, rows = rows[: len(text.split())], rows[len(text.split()) :]
        assert prefix_rows[:-1] == whole[: len(prefix_rows) - 1]


def test_an_order_that_gains_nothing_is_not_the_default(searcher_run):
    policy = rllib_parse.load_policy(searcher_run)
    policy.episode_options = policy.episode_options.model_copy(update={"order": "auto"})
    policy.model.distance.weight.data.zero_()
    assert policy.task.family.chosen_options(policy) == {"order": "best-first"}


@pytest.mark.usefixtures("ray_session")
def test_the_order_is_learned_where_expansions_are_dear(garden_treebank, tmp_path):
    options = {"corpus": garden_treebank, "language_model": "none", "reader_epochs": 1, "expansion_cost": 0.2}
    results = rllib_parse.train("searcher", **options, shares="70/15/15", steps=25_000, out=tmp_path / "run")
    fixed = results["baselines"]["best-first"]
    assert (
        results["order"] == "learned"
        and results["return"] > fixed["return"]
        and results["expansions_a_token"] < fixed["expansions_a_token"]
    )
    assert set(column(rllib_parse.read([RACED], run=tmp_path / "run"), "lm_surprisal")) == {None}


@pytest.mark.usefixtures("ray_session")
def test_the_order_is_not_trained_unless_it_has_a_budget(garden_treebank, tmp_path):
    options = {"corpus": garden_treebank, "language_model": "none", "reader_epochs": 1, "agent_sentences": 0}
    results = rllib_parse.train("searcher", **options, out=tmp_path / "run")
    assert (results["training"]["steps"], results["order"]) == (0, "best-first")
    assert results["f1"] == results["baselines"]["best-first"]["f1"] > 0.5
    [only] = rllib_parse.held_out(tmp_path / "run")["orders"]
    assert only["f1"] == pytest.approx(results["f1"])
    assert rllib_parse.train(out=tmp_path / "run", resume=True, steps=500)["training"]["steps"] >= 500


def test_unrestricted_drops_only_train_trees_of_other_licences(open_corpus):
    def trees(**options):
        return read_trees(SearcherTaskOptions.checked({"corpus": "gum", "max_words": 6} | options)).examples

    whole, free = trees(), trees(unrestricted=True)
    assert [example for example in whole if example.split != "train"] == [
        example for example in free if example.split != "train"
    ]
    folder = Path(os.environ["RLLIB_PARSE_DATA"], "gum")
    barred = "bio", "voyage", "essay", "fiction", "letter", "podcast", "whow"  # By GUM's LICENSE.txt.
    allowed = [path for path in folder.glob("*.ptb") if path.name.split("_")[1] not in barred]
    sentences = {example.words for example in trees(corpus=allowed)}
    assert 100 < len(free) < len(whole) - 100
    assert all(example.words in sentences for example in free if example.split == "train")
    with pytest.raises(InputError, match="knows of no such text"):
        trees(corpus="sample", unrestricted=True)


def test_an_export_reads_and_is_scored_as_its_run(searcher_run, garden_treebank, tmp_path):
    export = rllib_parse.export(searcher_run, tmp_path / "export")
    assert (export / "task.safetensors").stat().st_size > (export / "task.json").stat().st_size
    assert rllib_parse.read([RACED], run=export) == rllib_parse.read([RACED], run=searcher_run)
    assert (
        rllib_parse.evaluate(export, corpus=garden_treebank)["f1"] == rllib_parse.evaluate(searcher_run)["f1"]
    )


def test_the_held_out_study_gives_both_orders(cli, searcher_run, tmp_path):
    results = cli("study", "held-out", searcher_run, "--out", tmp_path, "--json").json()
    evaluated, (fixed, learned, difference) = rllib_parse.evaluate(searcher_run), results["orders"]
    assert results["accuracy"][0]["f1"] == pytest.approx(evaluated["f1"]) and evaluated["f1"] > 0.9
    assert fixed["expansions"] == pytest.approx(evaluated["baselines"]["best-first"]["expansions_a_token"])
    assert difference["expansions"] == pytest.approx(learned["expansions"] - fixed["expansions"])


def test_the_garden_path_study_takes_a_users_pairs(cli, searcher_run, tmp_path):
    header = "item,condition,disambPositionAmb,ambiguous,disambPositionUnamb,unambiguous\n"
    pair = [text.replace("fell", "fell past the barn") for text in (RACED, RIDDEN)]
    (items := tmp_path / "pairs.csv").write_text(f"{header}1,MV/RR,7,{pair[0]},7,{pair[1]}\n")
    results = rllib_parse.garden_path(searcher_run, items=items, out=tmp_path)
    rows = [rllib_parse.read([text], run=searcher_run)[6:9] for text in pair]
    names = "steps", "belief_update", "lm_surprisal"
    steps, *others = (np.array([column(region, name) for region in rows]) for name in names)
    assert column(results["totals"], "effect") == pytest.approx(
        [np.subtract(*measure.sum(1)) for measure in (np.log1p(steps), steps, *others)]
    )
    items.write_text(f"{header}1,MVRR,7,{RACED},7,{RIDDEN}\n")
    assert (
        "line 2: the disambiguating word needs"
        in cli("study", "garden-path", searcher_run, "--items", items).err
    )


def test_the_contrasts_study_counts_the_pairs_that_go_the_right_way(cli, searcher_run, tmp_path):
    raced, ridden = (text.replace("fell", "| fell | past the barn") for text in (RACED, RIDDEN))
    pairs = f"contrast,harder,easier\nright,{raced},{ridden}\nwrong,{ridden},{raced}\nright,{raced},{raced}\n"
    (items := tmp_path / "pairs.csv").write_text(pairs)
    command = "study", "contrasts", searcher_run, "--items", items, "--out", tmp_path
    contrasts = cli(*command, "--json").json()["pairs_as_in_people"]
    assert [column(contrasts, name) for name in ("contrast", "pairs", "belief_update", "steps")] == [
        ["right", "wrong"],
        [2, 1],
        [1, 0],
        [1, 0],
    ]
    items.write_text(f"{pairs}wrong,{RACED},{ridden}\n")
    assert "line 5: two marks must enclose" in cli(*command).err


def test_a_users_reading_times(cli, searcher_run, tiny_model, tmp_path):
    stimuli, times = EXAMPLES / "garden-paths.csv", tmp_path / "times.csv"
    rows = rllib_parse.read(stimuli, run=searcher_run, columns="ambiguous")
    rng = np.random.default_rng(0)

    def study(slope):
        with times.open("w") as file:
            csv.writer(file).writerow(["participant", "Item", "position", "RT"])
            for row in rows * 2:
                time = 300 + slope * np.log1p(row["steps"]) + 2 * row["lm_surprisal"] + rng.normal(0, 5)
                csv.writer(file).writerow(["p", float(row["item"]), row["position"], time])
        flags = (
            "--stimuli",
            stimuli,
            "--column",
            "ambiguous",
            "--times",
            times,
            "--language-model",
            tiny_model,
        )
        return cli("study", "reading-times", searcher_run, *flags, "--out", tmp_path, "--json").json()

    planted, absent = study(10), study(0)
    assert planted["slopes"][0]["ms_per_step"] == pytest.approx(10, abs=1) and planted["fit"][0]["low"] > 0
    assert absent["fit"][0]["low"] < 0 and absent["fit"][0]["r2_without"] > 0.9
    for text, message in (
        ("item,position,rt\n99,1,300\n", "line 2: no stimulus"),
        ("item,position,rt\n1,0,300\n", "line 2: position 0"),
        ("condition,position,rt\nNPS,1,300\n", "do not tell"),
    ):
        times.write_text(text)
        with pytest.raises(InputError, match=message):
            rllib_parse.reading_times(searcher_run, stimuli=stimuli, column="ambiguous", times=times)


def test_ucls_times_meet_their_words(reader_run, tiny_model, tmp_path):
    if not (path := Path(os.environ.get("RLLIB_PARSE_DATA", "none"), "ucl/all_measures.csv")).is_file():
        pytest.skip("RLLIB_PARSE_DATA does not hold ucl")
    # The corpus's own length of each word stands in for a time.
    results = rllib_parse.ucl(reader_run, measure="length", language_model=tiny_model, out=tmp_path)
    with (tmp_path / "ucl_words.csv").open() as file:
        words = [row for row in csv.DictReader(file) if row["time"] not in ("", "nan")]
    assert len(words) == 1726 == len(path.read_text().splitlines()) - 1
    assert results["fit"][0]["r2_without"] > 0.98 and all(row["lm_surprisal"] for row in words)
