"""Tables with one word or interest area on each row."""

import csv
import io
import random

import pandas as pd
import pytest

import rllib_parse
from rllib_parse import InputError, InputWarning, TextReader
from rllib_parse.data.regions import SEAM, joined_rows
from rllib_parse.reading import measuring
from rllib_parse.reading.readers.chart.readers import GrammarReader
from tests.reading.test_reading import HORSE, RACED, RIDDEN, column

pytestmark = pytest.mark.filterwarnings("error::rllib_parse.InputWarning")

STORIES = {"a": f"{RACED} The barn fell.", "b": RIDDEN}
STEPS = {"a": [2, 3, 2, 2, 2, 3, 10, 2, 3, 3], "b": [2, 3, 3, 2, 2, 3, 7]}


@pytest.fixture(scope="module")
def reader():
    return TextReader(grammar=HORSE)


def report(participants=("p1", "p2", "p3")):
    """`expected` is the steps that the word takes in its whole text."""
    rows = [
        (participant, story, number, word, steps)
        for participant in participants
        for story, text in STORIES.items()
        for number, (word, steps) in enumerate(zip(text.split(), STEPS[story], strict=True), 1)
    ]
    return pd.DataFrame(rows, columns=["subject", "story", "zone", "word", "expected"])


def one_item(*words, **columns):
    return pd.DataFrame({"story": 1, "word": words, **columns})


LAYOUTS = {
    "in blocks": lambda table: table,
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "with rows dropped": lambda table: table.drop([0, 4, 18, 19, 50]),
    "with a trial skipped": lambda table: table.query("subject != 'p1' or story != 'a'"),
    "with no positions": lambda table: table.drop(columns="zone"),
    "interleaved": lambda table: table.sort_values("zone", kind="stable").drop(columns="zone"),
    "stopped early": lambda table: table.drop(index=[8, 9], columns="zone"),
    "with no participants": lambda table: table.drop(columns="subject"),
    "once": lambda table: table.query("subject == 'p1'")[["story", "word", "expected"]],
    "timed in seconds": lambda table: table.assign(zone=table.zone * 0.25)[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_users_rows_come_back_with_the_measures_of_the_whole_text(reader, layout):
    table = LAYOUTS[layout](report())
    before = table.copy()
    measured = reader.read(table, "word", item="story")
    pd.testing.assert_frame_equal(measured[list(table)], before)
    pd.testing.assert_frame_equal(table, before)
    assert list(measured.steps) == list(table.expected)


def test_the_command_gives_the_table_of_the_joined_text(cli, tmp_path, tiny_model):
    report().to_csv(tmp_path / "words.tok", sep="\t", index=False)
    (tmp_path / "texts.txt").write_text("\n".join(STORIES.values()))
    flags = "--grammar", HORSE, "--language-model", tiny_model, "--measures", "all", "--spillover", 2
    by_row, joined = (
        pd.read_csv(io.StringIO(cli("read", *arguments, *flags).out))
        for arguments in (
            [tmp_path / "words.tok", "--column", "word", "--item", "story"],
            [tmp_path / "texts.txt"],
        )
    )
    ours = list(joined)[1:]
    assert list(by_row)[:5] == list(report()) and len(by_row) == 3 * len(joined)
    pd.testing.assert_frame_equal(by_row[ours][-len(joined) :].reset_index(drop=True), joined[ours])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_eyelink_report_is_text_whatever_its_name(tmp_path, encoding):
    names = {"subject": "RECORDING_SESSION_LABEL", "zone": "IA_ID", "word": "IA_LABEL"}
    table = report().assign(word=report().word + " ", IA_DWELL_TIME=".").rename(columns=names)[::-1]
    table.to_csv(tmp_path / "report.xls", sep="\t", index=False, encoding=encoding, lineterminator="\r\n")
    rows = rllib_parse.read(tmp_path / "report.xls", item="story", grammar=HORSE)
    assert column(rows, "steps") == list(table.expected) and set(column(rows, "IA_DWELL_TIME")) == {"."}


def test_quotes_in_an_unquoted_list_of_words_are_text(tmp_path):
    words = ['"The', "horse", 'fell."', '"', "The", '"barn"', "fell.", '"']
    (path := tmp_path / "a.tsv").write_text("word\tcopy\tstory\n" + "".join(f"{w}\t{w}\t1\n" for w in words))
    rows = rllib_parse.read(path, item="story", grammar=HORSE)
    assert column(rows, "word") == column(rows, "copy") == words


def test_a_repeated_text_is_read_once(reader, monkeypatch):
    sentences, read_all = [], GrammarReader.read_all
    monkeypatch.setattr(
        GrammarReader, "read_all", lambda *args: (sentences.extend(args[1]), read_all(*args))[1]
    )
    monkeypatch.setattr(measuring, "BATCH_WORDS", 1)
    measured = reader.read(report(), item=["subject", "story"])
    assert len(sentences) == 3 and list(measured.steps) == list(measured.expected)


def test_participants_are_found_under_any_name(reader):
    table = report().drop(columns="zone").rename(columns={"subject": "vp"})
    table = table.assign(list=table.vp == "p1")
    with pytest.warns(InputWarning, match="repeated for each vp"):
        assert list(reader.read(table, item="story").steps) == list(table.expected)
    assert reader.read(table, item="story", participant="vp").position.max() == 10
    assert reader.read(table, item="story", participant="none").position.max() == 30
    with pytest.warns(InputWarning, match="say the same thing several times"):
        assert reader.read(table[["story", "word"]], item="story").position.max() == 30


def test_positions_may_restart_on_each_page(reader):
    table = report().query("story == 'a'")
    table = table.assign(page=table.zone // 8, zone=(table.zone - 1) % 7 + 1)
    table.loc[table.zone.eq(3) & table.page.eq(1), "word"] = "fell!"
    with pytest.warns(InputWarning, match="different words of an item have the same zone"):
        assert list(reader.read(table, item="story").steps) == list(table.expected)
    shuffled = table.sample(frac=1, random_state=0)
    assert list(reader.read(shuffled, item="story", position=["page", "zone"]).steps) == list(
        shuffled.expected
    )


@pytest.mark.parametrize("zone", [1, 4])
def test_a_word_that_no_row_has_is_named(reader, zone):
    with pytest.warns(InputWarning, match=f"no row of story 'a' has zone {zone}"):
        reader.read(report().query(f"zone != {zone}"), item="story")


def test_two_spellings_of_a_word_agree(reader):
    table = one_item("caf\u00e9's", "barn", "cafe\u0301\u2019s", "barn", zone=[1, 2, 1, 2])
    assert list(reader.read(table, item="story").length) == [6, 4, 6, 4]


def test_an_empty_cell_keeps_its_row(reader):
    with pytest.warns(InputWarning, match="row 1: word is empty"):
        measured = reader.read(one_item("The", None, "barn", "fell."), item="story", spillover=1)
    assert list(measured.note) == ["", "the cell is empty", "", ""]
    assert list(measured.steps.fillna(-1)) == [2, -1, 3, 3] and measured.steps_lag1[2] == 2


def changed(table, row, **cells):
    table = table.astype(object)
    table.loc[row, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (report(), {"item": "passage"}, "no column 'passage' for --item; found 'subject', 'story'"),
        (report(), {"sentence_id": "s"}, "no column 's' for --sentence-id"),
        (report().drop(columns="word"), {}, "no header names 'word'"),
        (changed(report(), 3, story=""), {}, "line 5: story is empty"),
        (changed(report(), 3, zone="."), {}, r"line 5: a position must be a number.*zone '\.'"),
        (
            changed(report(), 18, word="barn"),
            {},
            "story 'a' disagree at zone '2': line 3 has subject 'p1', word 'horse' but line 20 has subject "
            "'p2', word 'barn'",
        ),
        (report().drop(index=18, columns="zone"), {}, "disagree at word 2.*give --position"),
        (report().assign(story=["a"] * 17 + ["b"] * 34), {"position": "zone"}, "give --item again"),
        (report().assign(s=report().zone % 2), {"sentence_id": "s"}, "line 4: s '1' comes back"),
        (report(), {"max_sentence": 5}, "story 'a', from 'The horse.*limit of 5.*--sentence-id"),
        (report(), {"item": ["story", "zone"]}, "the items are single words"),
        (report(), {"item": (), "position": "zone"}, "need --item"),
        (report(), {"by": "region"}, "keeps your own rows"),
        (report(), {"unfinished": "story"}, "story is 'a', and not 1 or 0"),
        (one_item("The_horse", "fell."), {}, "--region-mark space"),
        (report().assign(word=""), {}, "word is empty in every row"),
        (report(), {"spillover": 1.5}, "--spillover takes a whole number"),
    ],
    ids=range(17),
)
def test_an_error_names_its_cause(tmp_path, table, options, cause):
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=cause):
        rllib_parse.read(tmp_path / "a.csv", grammar=HORSE, **{"columns": "word", "item": "story"} | options)


@pytest.mark.parametrize(
    ("rows", "shown"),
    [
        ('He|said|,|"|Go|!|"|Then|(|he|)|left|.', 'He said, "Go!" Then (he) left.'),
        ("It|does|n't|cost|$|5|--|a|well-|known|fact", "It doesn't cost $5 -- a well-known fact"),
        ("a|cat/dog|*|/||.5|'em", "a cat/dog * / .5 'em"),
    ],
)
def test_rows_are_spaced_as_in_print(rows, shown):
    assert joined_rows(rows.split("|")).text.replace(SEAM, "") == shown


def test_a_row_may_hold_several_words_or_only_punctuation(tiny_model):
    reader = TextReader(grammar=HORSE, language_model=tiny_model)
    words = reader.read(f'"{RACED}" The barn fell.')
    table = one_item('"', "The horse", "raced_past_the_barn", "fell", ".", '"', "The barn fell.")
    rows = reader.read(table, item="story", region_mark="space")
    assert list(rows.steps) == [0, 5, 9, 10, 0, 0, 8] and list(rows.length) == [0, 8, 16, 4, 0, 0, 11]
    assert list(rows.has_punctuation) == [1, 0, 0, 0, 1, 1, 1]
    assert list(rows.sentence_number) == [1] * 6 + [2]
    assert rows.log_frequency[2] == pytest.approx(words.log_frequency[2:6].mean(), abs=1e-4)
    assert rows.lm_surprisal[3:6].sum() == pytest.approx(words.lm_surprisal[6], abs=1e-3)


def test_the_users_sentences_replace_those_of_punctuation(reader):
    table = one_item("the", "barn", "fell", "the", "horse.", "fell", sentence=list("xxxyyy"))
    measured = reader.read(table, item="story", sentence_id="sentence")
    assert list(measured.steps) == [2, 3, 3] * 2 and list(measured.ends_sentence) == [0, 0, 1] * 2
    assert list(reader.read(table, item="story").ends_sentence) == [0, 0, 0, 0, 1, 1]


def test_a_column_says_which_texts_are_unfinished(cli, tmp_path):
    prefix = RACED.removesuffix(" fell.")
    (path := tmp_path / "a.csv").write_text(f"text,cut\n{prefix},TRUE\n{prefix},0\n{RACED},1\n")
    done = cli("read", path, "--grammar", HORSE, "--unfinished-if", "cut", "--nodes")
    rows = list(csv.DictReader(io.StringIO(done.out)))
    cut, finished, whole = rows[:6], rows[6:12], rows[12:]
    assert column(cut, "steps") == column(whole, "steps")[:6] != column(finished, "steps")
    assert [part[-1]["ends_sentence"] for part in (cut, finished, whole)] == ["0", "1", "1"]
    assert set(column(cut, "bottom_up")) == {""}


def test_trees_are_listed_once_for_each_item(tmp_path):
    report().to_csv(tmp_path / "a.csv", index=False)
    rllib_parse.read(tmp_path / "a.csv", item="story", grammar=HORSE, trees=tmp_path / "trees.csv")
    trees = pd.read_csv(tmp_path / "trees.csv")
    assert list(trees.story) == ["a", "a", "b"] and "subject" not in trees


@pytest.mark.parametrize("suffix", [".cfg", ".pcfg"])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, suffix):
    rng = random.Random(0)
    sentences = [RACED, RIDDEN, "The barn fell.--The horse fell.", "The zebra fell .", "( The barn fell. )"]
    texts = [" ".join(rng.choices(sentences, k=8)) for _ in range(3)]
    whole = rllib_parse.read(texts, grammar=HORSE.with_suffix(suffix), measures="all")
    monkeypatch.setattr(measuring, "BATCH_WORDS", 4)
    assert rllib_parse.read(texts, grammar=HORSE.with_suffix(suffix), measures="all") == whole
