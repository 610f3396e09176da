"""Running text, cut into sentences and tokens; and input that is not a list of sentences."""

import pandas as pd
import pytest

import rllib_parse
from rllib_parse import InputError
from tests.data.test_sheets import saved, sentences
from tests.reading.test_reading import HORSE, RACED, RIDDEN, column

# With the slips of a real treebank.
VOCABULARY = "it It 's you You 're 've n't It's it's You're . No no No. fig ran e-mail Yahoo!"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It's it\u2019s You're IT'S", "It 's it 's You 're IT 'S"),
        ("waited\u2026(for", "waited \u2026 -LRB- for"),
        ("yes,so;well:then", "yes , so ; well : then"),
        ("said,\"Go dog(s) (dog)'s", "said , \" Go dog -LRB- s -RRB- -LRB- dog -RRB- 's"),
        ("U.S.-based 5%-10% cat/dog", "U.S. - based 5 % - 10 % cat / dog"),
        ("shouldn't've", "should n't 've"),
        (
            "1,000 6:45 3.5 O'Neil km/h www.a.org/b?c=d e-mail",
            "1,000 6:45 3.5 O'Neil km/h www.a.org/b?c=d e-mail",
        ),
    ],
)
def test_tokens_are_split_at_marks(text, tokens):
    assert sentences(text, VOCABULARY, is_open=True) == [tokens]


@pytest.mark.parametrize(
    "text",
    [
        "She drove approx. 300 miles. | See Fig. 2, p. 3 and No. 5. | He ate a fig. | He said no. | Go.",
        "It is a map of the U.S. | She joined the U.S. Army at 5 p.m. Monday. | Take plan B. | It works.",
        "Gov. Brown met J. A. Smith, e.g. The Boss. | They had pears, etc. | Ann left at 6 a.m. | We ran.",
        "Nobody answered... | The sign was... odd\u2026 | Ann waited . . . and then... I left.",
        '"Is it there?" she called. | "Go!" | Ann left. | Oh! how nice. | It was 5 ft. long, of corr. iron.',
        "He works at Yahoo! in town. | She left Yahoo! | He ran. | the dog barked. | did it? | yes.",
    ],
)
def test_sentences_end_where_a_person_would_end_them(text):
    split = sentences(text.replace("| ", ""), VOCABULARY, is_open=True)
    assert [sentence.replace(" ", "").lower() for sentence in split] == text.replace(" ", "").lower().split(
        "|"
    )


def test_a_sentence_may_end_with_no_space_and_an_abbreviation_keeps_its_stop():
    assert sentences("It ran.You ran?See Fig. 2", VOCABULARY, is_open=True) == [
        "It ran .",
        "You ran ?",
        "See Fig. 2",
    ]


@pytest.mark.parametrize(("name", "header"), [("a.csv", "word\n"), ("a.tsv", "text\n"), ("a.txt", "")])
def test_one_word_a_row_is_refused_unless_the_words_stand_alone(cli, tmp_path, name, header):
    command = ["read", saved(tmp_path, header + RACED.replace(" ", "\n"), name), "--grammar", HORSE]
    command += ["--column", "word"] if header == "word\n" else []
    refused = cli(*command)
    assert refused.status == 1 and "the items are single words" in refused.err and not refused.out
    assert len(cli(*command, "--single-words").out.splitlines()) == 1 + 7


def test_sentences_of_one_word_are_read():
    assert column(rllib_parse.read(["Fell.", "Raced!", "Horse?"], grammar=HORSE), "position") == [1, 1, 1]


TABLE = pd.DataFrame({"item": [1, 2], "sentence": [RACED, RIDDEN]})


@pytest.mark.parametrize(
    ("stimuli", "cause"),
    [
        (TABLE, "type DataFrame"),
        (TABLE.to_dict("list"), "type dict"),
        (TABLE.to_dict("records"), "item 1 is of type dict"),
        (TABLE.to_numpy(), "item 1 is of type"),
        (pd.Series([RACED, None]), "item 2 is of type"),
        (5, "found a value of type int"),
    ],
    ids=range(6),
)
def test_what_is_no_list_of_texts_is_refused(stimuli, cause):
    for command in (rllib_parse.read, rllib_parse.parse):
        with pytest.raises(InputError, match=cause):
            command(stimuli, grammar=HORSE)
    with pytest.raises(InputError, match=cause):
        rllib_parse.translate(stimuli, run="unused")


def test_a_column_of_a_table_is_a_list_of_texts():
    assert rllib_parse.read(TABLE.sentence, grammar=HORSE) == rllib_parse.read([RACED, RIDDEN], grammar=HORSE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"# barn 1 a\n{RACED}\n? Did it fall? Y\n", "line 1: this seems to be a Linger file"),
        (f'var items = [\n["a", "DashedSentence", {{s: "{RACED}"}}]\n];', "Ibex"),
        (f'[\n {{\n  "sentence": "{RACED}",\n  "item": 1\n }}\n]', "line 3: this seems to be JSON"),
        (f'["{RACED}", "{RIDDEN}"]', "JSON"),
    ],
    ids=["Linger", "Ibex", "objects", "list"],
)
def test_an_experiments_script_is_not_read_as_sentences(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        rllib_parse.read(saved(tmp_path, text, "items"), grammar=HORSE)
