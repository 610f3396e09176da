"""Regions, long texts and other languages."""

import pytest

import rllib_parse
from rllib_parse import Grammar, InputError, InputWarning
from rllib_parse.data.regions import unmarked
from tests.paths import ROOT

HORSE, RACED = ROOT / "examples/horse.pcfg", "The horse raced past the barn fell."


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("The horse | raced past the barn | fell.", None),
        ("|The horse|raced past the barn|fell.|", None),
        ("The horse / raced past the barn / fell. /", None),
        ("The horse/ raced past the barn /fell.", None),
        ("The horse/raced past the barn/fell.", "/"),
    ],
)
def test_marks_give_a_column_and_change_no_measure(text, mark):
    rows, plain = (
        rllib_parse.read([sentence], grammar=HORSE, region_mark=mark) for sentence in (text, RACED)
    )
    assert [row.pop("region") for row in rows] == [1, 1, 2, 2, 2, 2, 3]
    assert rows == [
        {name: value for name, value in row.items() if name != "region"} | {"sentence": text} for row in plain
    ]


def test_a_region_sums_its_costs_and_an_empty_one_keeps_its_number():
    words = rllib_parse.read([RACED], grammar=HORSE)
    rows = rllib_parse.read(["The horse || raced past the barn | fell.", ""], grammar=HORSE, by="region")
    assert [column(rows, name) for name in ("region", "position", "steps")] == [
        [1, 3, 4, None],
        [1, 3, 7, None],
        [5, 9, 10, None],
    ]
    assert rows[1]["word"] == "raced past the barn" and rows[1]["entropy"] == words[5]["entropy"]
    assert rows[1]["surprisal"] == pytest.approx(sum(column(words[2:6], "surprisal")))


def test_a_slash_inside_a_word_is_kept_or_named(cli, tmp_path):
    assert unmarked(["Eat 1/2 and/or / rest"]) == ["Eat 1/2 and/or rest"]
    assert unmarked(["a cat/dog | slept"]) == ["a cat/dog slept"]
    assert unmarked(["a / b | c"], "none") == ["a / b | c"]
    for texts, word in ((["a cat/dog slept"], "cat/dog"), (["a | b", "c / d"], "/")):
        with pytest.raises(InputError, match=f"slash of '{word}' marks a region.*--region-mark"):
            rllib_parse.read(texts, grammar=HORSE)
    with pytest.raises(InputError, match="is a word of the grammar"):
        rllib_parse.read(["1 / 1"], grammar=Grammar.from_text("S -> '1' '/' '1'"))
    with pytest.raises(InputError, match="needs stimuli whose regions are marked"):
        rllib_parse.read([RACED], grammar=HORSE, by="region")
    assert cli("view", HORSE, "The horse | fell.", "--out", tmp_path / "page.html").status == 0
    assert '"words": ["the", "horse", "fell"]' in (tmp_path / "page.html").read_text()


def test_a_spaced_slash_is_a_mark_only_where_that_is_plain():
    for text in ("She scored 5 / 10 today.", "It was 1 / 2 / 2020.", "Go and / or stay."):
        assert unmarked([text]) == [text] and unmarked([f"{text} | So?"]) == [f"{text} So?"]
    assert unmarked(["In 1990 / 20 came"], "/") == ["In 1990 20 came"]
    for texts in (
        ["She / scored 5 / 10"],
        ["A yes / no box", RACED, RACED],
        [f"A yes / no box. {RACED * 5}"],
    ):
        with pytest.raises(InputError, match=r"unclear whether the slash.*--region-mark"):
            unmarked(texts)
    rows = rllib_parse.read(["The horse 5 / 10 fell."], grammar=HORSE)
    assert column(rows, "word")[3] == "/" and "region" not in rows[0]


@pytest.mark.parametrize(
    ("typed", "mark", "shown"),
    [
        ("When it raced|, the horse|fell|.", None, "When it raced, the horse fell."),
        ("The horse | , it fell | .", None, "The horse, it fell."),
        ("The horse|'s barn (|old|)|fell|?", None, "The horse's barn (old) fell?"),
        ('A well-|known horse|\u2014it said "|no|"|!', None, 'A well-known horse\u2014it said "no"!'),
        ("\u9a6c|\u5012\u4e86|\u3002", None, "\u9a6c\u5012\u4e86\u3002"),
        ("The horse*fell*.", "*", "The horse fell."),
        ("The_old_horse fell.", "space", "The old horse fell."),
        ("Q:\\nIt fell.\\nIt lay<br>there.", None, "Q: It fell. It lay there."),
    ],
)
def test_surprisal_is_that_of_the_text_as_it_was_shown(tiny_model, typed, mark, shown):
    marked, plain = (
        rllib_parse.read([text], only="surprisal", language_model=tiny_model, region_mark=region_mark)
        for text, region_mark in ((typed, mark), (shown, "none"))
    )
    for word in plain:  # A word that a mark parts has a row for each part.
        parts = [marked.pop(0)]
        while "".join(column(parts, "word")) != word["word"]:
            parts.append(marked.pop(0))
        assert sum(column(parts, "lm_surprisal")) == pytest.approx(word["lm_surprisal"], abs=5e-4)
    assert plain and not marked


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("The horse*raced*past the barn.", r"whether \* marks a region.*--region-mark '\*'"),
        ("The horse ^ fell.", r"--region-mark '\^'"),
        ("The_horse fell.", "underscores.*--region-mark space"),
        ("The <b>horse</b> fell.", "'<b>' seems to be HTML"),
        ("The&nbsp;horse fell.", "seems to be HTML"),
        ("**The horse fell.**", "seems to be Markdown"),
        ("The **horse** fell.", r"'\*\*horse\*\*' seems to be Markdown"),
        ("The horse __fell__.", "seems to be Markdown"),
        ("The \x1b[32mhorse\x1b[0m fell.", "seems to be a terminal's code"),
    ],
)
def test_markup_is_named_and_can_be_read_as_text(text, cause):
    for command in (rllib_parse.read, rllib_parse.parse):
        with pytest.raises(InputError, match=cause):
            command([text], grammar=HORSE)
    assert column(rllib_parse.read([text], grammar=HORSE, region_mark="none"), "word") == text.split()


def test_stars_and_underscores_that_style_nothing_stay():
    for text in ("*The horse fell the barn.", "The ___ fell, and ___ ran.", "It is 2 * 3 * 4.", "Oh, f**k."):
        assert unmarked([text]) == [text]
    assert unmarked(["The **horse** fell."], "*") == ["The horse fell."]
    assert unmarked(["__T__ fell"], grammar=Grammar.from_text("S -> '__T__' 'fell'")) == ["__T__ fell"]


def test_other_marks_give_the_table_that_bars_give():
    def table(text, mark=None):
        rows = rllib_parse.read([text], grammar=HORSE, region_mark=mark, by="region")
        return [row | {"sentence": ""} for row in rows]

    bars = table("The horse|raced past the barn|fell.")
    assert bars == table("The horse*raced past the barn*fell.", "*")
    assert bars == table("The_horse raced_past_the_barn fell.", "space")
    with pytest.raises(InputError, match="is one sign"):
        table(RACED, "a")


def test_signs_that_are_plainly_text_stay():
    texts = ["*The horse *really* fell 2*3 times.", r"See www.a.org/b_c or C:\new, ___ a_b@c.org."]
    assert unmarked(texts) == texts
    [row] = rllib_parse.read(["New_York."], grammar=Grammar.from_text("S -> 'New_York'"))
    assert (row["unknown"], row["gave_up"]) == (0, 0)


def test_a_long_text_is_not_repeated_on_every_row():
    rows = rllib_parse.read(["The horse fell. " * 30] * 2, grammar=HORSE)
    assert len(rows) == 180 and [len(text) < 80 for text in set(column(rows, "sentence"))] == [True, True]


def test_any_language_model_gives_its_surprisal_with_or_without_a_reader(tiny_model, cli, tmp_path):
    beside = rllib_parse.read([RACED], grammar=HORSE, language_model=str(tiny_model))
    (tmp_path / "a.txt").write_text(f"{RACED}\nDer Hund | schläft.\n")
    flags = "--only", "surprisal", "--language-model", tiny_model, "--out", tmp_path / "out.csv"
    assert cli("read", tmp_path / "a.txt", *flags).out.startswith("Wrote 10 rows")
    header, *lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    baseline = "length,log_frequency,has_punctuation,ends_sentence"
    assert (
        header == f"sentence,region,position,word,sentence_number,{baseline},lm_surprisal,note,language_model"
    )
    assert [float(line.split(",")[9]) for line in lines[:7]] == column(beside, "lm_surprisal")
    assert min(column(beside, "lm_surprisal")) > 0


def test_the_english_reader_says_when_a_text_is_not_english(searcher_run):
    with pytest.warns(InputWarning, match="most of the words in 1 of the 2 texts.*Der Hund"):
        rows = rllib_parse.read([RACED, "Der Hund schläft nicht."], run=searcher_run, language_model="none")
    assert set(column(rows, "lm_surprisal")) == {None}


def test_parse_takes_no_mark_for_a_word():
    def words(text, grammar=HORSE, **options):
        return [row["words"] for row in rllib_parse.parse(text, grammar=grammar, **options)]

    plain = words("the horse fell")
    assert words("the horse | fell") == words("the horse / fell") == words("the horse|fell") == plain
    with pytest.raises(InputError, match="slash of 'horse/fell'"):
        words("the horse/fell")
    assert words("the horse/fell", region_mark="/") == plain
    division = Grammar.from_text("E -> N D N\nN -> 'a'\nD -> '/'")
    assert words("a / a", division) == [["a", "/", "a"]]
