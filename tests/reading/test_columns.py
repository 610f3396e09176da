"""The baseline, the choice of columns, spillover, and which columns may use later words."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
import wordfreq
from hypothesis import given, settings
from hypothesis import strategies as st

import rllib_parse
from rllib_parse import InputError, InputWarning, TextReader
from rllib_parse.reading.columns import WHOLE_SENTENCE
from rllib_parse.reading.lexical import lexical_cells
from tests.paths import ROOT
from tests.reading.test_reading import HORSE, RACED, RIDDEN, column

BASELINE = ["length", "log_frequency", "has_punctuation", "ends_sentence"]
WORDS = "The the horse barn, raced past fell fell. didn't man's while Mr. that saw zebra! (old) well-known"


@pytest.fixture(scope="module")
def standard(gpt2):
    return TextReader()


@pytest.fixture(scope="module", params=["standard", ".cfg", ".pcfg", "surprisal"])
def any_reader(request, tiny_model):
    if request.param == "standard":
        return request.getfixturevalue("standard")
    if request.param == "surprisal":
        return TextReader(only="surprisal", language_model=tiny_model)
    return TextReader(grammar=HORSE.with_suffix(request.param), language_model=tiny_model)


@pytest.mark.parametrize(
    ("word", "bare", "has_punctuation"),
    [
        ("The", "the", 0),
        ("(barn),", "barn", 1),
        ("\u201cdon\u2019t\u201d", "don't", 1),
        ("cafe\u0301", "café", 0),
    ],
)
def test_a_word_is_measured_without_the_punctuation_around_it(word, bare, has_punctuation):
    zipf = np.log10(wordfreq.word_frequency(bare, "en") * 1e9)
    assert list(lexical_cells(word).values()) == pytest.approx([len(bare), zipf, has_punctuation], abs=0.01)


def test_an_unlisted_word_has_the_floor_and_punctuation_has_no_frequency():
    assert [lexical_cells(word)["log_frequency"] for word in ("xqzzyv", "--")] == [1, None]


def test_frequencies_are_of_the_language_that_is_named(tiny_model):
    text = "Nachdem gestern niemand gekommen wäre, schläft unser kleiner Hund draußen. " * 2
    options = {"only": "surprisal", "language_model": tiny_model}
    with pytest.warns(InputWarning, match="give its code with --language"):
        rllib_parse.read([text], **options)
    rows = rllib_parse.read([text], language="de", **options)
    assert rows[8]["log_frequency"] == wordfreq.zipf_frequency("hund", "de") > 4
    assert column(rows, "ends_sentence") == ([0] * 9 + [1]) * 2
    with pytest.raises(InputError, match=r"'german' has no word frequencies.* de,"):
        rllib_parse.read([text], language="german", **options)


def test_uncorrected_surprisal_is_the_models_loss(tiny_model):
    rows = rllib_parse.read([RACED], only="surprisal", language_model=tiny_model, uncorrected=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    totals = np.cumsum(column(rows, "lm_surprisal_uncorrected"))
    for count, total in enumerate(totals, 1):
        text = " ".join(RACED.split()[:count])
        pieces = torch.tensor([[tokenizer.eos_token_id, *tokenizer.encode(text, add_special_tokens=False)]])
        nats = model(pieces, labels=pieces).loss.item() * (pieces.shape[1] - 1)
        assert total == pytest.approx(nats / np.log(2), abs=2e-3)
    assert column(rows, "language_model") == [str(tiny_model)] * 7


def test_spillover_stays_within_an_item():
    table = TextReader(grammar=HORSE).read([RACED, RIDDEN], spillover=2)
    for name in (*BASELINE, "steps"):
        for lag in (1, 2):
            expected = table.groupby("sentence")[name].shift(lag)
            pd.testing.assert_series_equal(table[f"{name}_lag{lag}"], expected, check_names=False)
    rows = rllib_parse.read(["The horse | fell."], grammar=HORSE, by="region", spillover=1)
    assert column(rows, "steps_lag1") == [None, 5] and "predicts_lag1" not in rows[0]


def test_measures_are_chosen_by_name_or_group():
    def names(*measures):
        return list(rllib_parse.read([RACED], grammar=HORSE, measures=measures)[0])[4:-3]

    assert names("main") == [*BASELINE, "steps"]
    assert names("top_down,length", "reopens") == ["length", "reopens", "top_down"]
    assert names() == names("main") + names("detail")
    assert set(names("all")) == {*names(), *WHOLE_SENTENCE}
    for name, cause in (("step", "Did you mean steps"), ("lm_surprisal", "needs a --language-model")):
        with pytest.raises(InputError, match=cause):
            names(name)


def test_a_table_of_texts_has_the_main_measures_first_and_then_the_detail(standard):
    main = [*BASELINE, "lm_surprisal", "syntactic_surprisal", "belief_update", "entropy_reduction"]
    main += ["embedding_depth", "integration_cost", "storage_cost", "steps"]
    detail = "predicts completes reopens entropy value_change open_constituents off_path reach tag"
    assert list(standard.read(RACED))[4:-5] == main
    assert list(rllib_parse.read([RACED])[0])[4:-5] == main + detail.split()


def test_a_users_own_length_keeps_its_name():
    table = pd.DataFrame({"length": ["long"], "steps": [1], "sentence": [RACED]})
    with pytest.warns(InputWarning, match="written as '(reader_length|own_steps)'"):
        measured = TextReader(grammar=HORSE).read(table, spillover=1)
    assert list(measured.loc[1, ["length", "reader_length", "reader_length_lag1"]]) == ["long", 5, 3]
    assert list(measured.loc[1, ["own_steps", "steps"]]) == [1, 3]


def test_the_manual_defines_every_column_and_names_those_of_the_whole_sentence(standard):
    manual = (ROOT / "docs/reading.md").read_text()
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", manual))
    for reader in (standard, TextReader(grammar=HORSE.with_suffix(".pcfg"))):
        assert set(list(reader.read(RACED, measures="all"))[1:]) <= set(re.findall(r"\w+", first_cells))
    [sentence] = re.findall(r"(?m)^- (.*) use the whole sentence", manual)
    assert set(re.findall(r"`(\w+)`", sentence)) == set(WHOLE_SENTENCE)


ROWS = st.lists(st.sampled_from([*WORDS.split(), "the old dog"]), min_size=2, max_size=7)


@settings(max_examples=8)
@given(earlier=ROWS, later=ROWS)
def test_no_incremental_column_depends_on_a_later_row(any_reader, earlier, later):
    rows = {"cut": earlier, "whole": [*earlier, "horse", *later], "other": [*earlier, "barn", "fell."]}
    table = pd.DataFrame([(name, row) for name in rows for row in rows[name]], columns=["story", "word"])
    measured = any_reader.read(table, item="story", unfinished=True, measures="all", spillover=1)
    incremental = [name for name in measured if name.removesuffix("_lag1") not in ("story", *WHOLE_SENTENCE)]
    cut, whole, other = (
        measured.loc[measured.story == name, incremental][: len(earlier)].reset_index(drop=True)
        for name in rows
    )
    pd.testing.assert_frame_equal(whole, other, check_exact=True)
    # After final punctuation, the next word decides whether the sentence has ended.
    decided = len(earlier) - earlier[-1].endswith((".", "!"))
    pd.testing.assert_frame_equal(cut[:decided], whole[:decided], check_exact=True)
