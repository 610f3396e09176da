import json
import unicodedata
from types import SimpleNamespace

import openpyxl
import pytest

from rllib_parse import InputError, InputWarning
from rllib_parse.data.sheets import numeric_column, read_sheet
from rllib_parse.data.stimuli import split_into_sentences
from rllib_parse.data.tokens import tokens_of
from rllib_parse.utils.files import read_text

ROWS = [{"item": "1", "sentence": "Zoë left, she said."}, {"item": "2", "sentence": '"Go," he said.'}]
CSV = 'item,sentence\n1,"Zoë left, she said."\n2,"""Go,"" he said."\n'


def saved(tmp_path, text, name="items.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize(
    ("text", "name", "encoding"),
    [
        (CSV, "a.csv", "utf-8"),
        (CSV.replace("\n", "\r\n").strip(), "a.CSV", "utf-8-sig"),
        ('item;sentence\n1;Zoë left, she said.\n;\n\n2;"""Go,"" he said."\n', "a.csv", "utf-8"),
        ('item\tsentence\n1\tZoë left, she said.\n2\t"Go," he said.\n', "a.tsv", "utf-8"),
        ('item\tsentence\n1\tZoë left, she said.\n2\t"Go," he said.\n', "a.txt", "utf-16"),
        (CSV, "a.txt", "utf-8"),
        (CSV.replace(",", ";").replace("; she", ", she").replace("Go;", "Go,"), "a.dat", "utf-8"),
        (CSV.replace("\n", ",,\n").replace(",s", ", s"), "a.csv", "utf-8"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text, name, encoding):
    assert read_sheet(saved(tmp_path, text, name, encoding)).rows == ROWS


@pytest.mark.parametrize(
    ("text", "encoding", "warning"),
    [
        (CSV, "cp1252", "Windows-1252"),
        ("Stimuli\n\n" + CSV, "utf-8", "header is on line 3"),
        (CSV.replace("\n2", "\nitem,sentence\n2"), "utf-8", "line 3: the header is repeated"),
        ("sep=,\n" + CSV, "utf-8", "line 2"),
    ],
)
def test_what_is_assumed_is_said(tmp_path, text, encoding, warning):
    with pytest.warns(InputWarning, match=warning):
        assert read_sheet(saved(tmp_path, text, encoding=encoding)).rows == ROWS


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (
        ["My study"],
        [],
        ["item", " Sentence "],
        [1, ROWS[0]["sentence"]],
        [],
        [2, ROWS[1]["sentence"]],
    ):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(InputWarning, match="line 3"):
        rows, lines, chosen = read_sheet(tmp_path / "a.xlsx")
    assert ([list(row.values()) for row in rows], lines, chosen) == (
        [list(row.values()) for row in ROWS],
        [4, 6],
        ["Sentence"],
    )


@pytest.mark.filterwarnings("ignore:.*the header is on line 2")
@pytest.mark.parametrize("title", ["", "Stimuli;Experiment 1;\n", "Text\n"])
def test_neither_a_title_nor_a_value_passes_for_the_header(tmp_path, title):
    text = title + "kind;RT, ms;stimulus\nsentence;3,5;He left.\ntext;;he left\n"
    assert [row["stimulus"] for row in read_sheet(saved(tmp_path, text)).rows] == ["He left.", "he left"]


def test_prose_with_a_columns_name_in_it_stays_prose(tmp_path):
    lines = ["Text, she said.", "The judge, sentence, and all, left."]
    assert [row["sentence"] for row in read_sheet(saved(tmp_path, "\n".join(lines), "a.txt")).rows] == lines


def test_merged_cells_far_formats_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in (["item", "sentence"], [1, "He left."], [None, "She left."], [2, "Go."]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    assert [row["item"] for row in read_sheet(tmp_path / "a.xlsx").rows] == ["1", "1", "2"]
    book.active["B4"] = "=B2"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="line 4: the formula in B4 has no stored value"):
        read_sheet(tmp_path / "a.xlsx")


def test_plain_lines_and_one_column_keep_their_commas(tmp_path):
    lines = "".join(row["sentence"] + "\n\n" for row in ROWS)
    expected = [{"sentence": row["sentence"]} for row in ROWS]
    assert read_sheet(saved(tmp_path, lines, "a.txt")).rows == expected
    assert read_sheet(saved(tmp_path, "sentence\n" + lines)).rows == expected


@pytest.mark.parametrize(
    ("text", "name", "columns", "message"),
    [
        ("a,b\n1,2\n", "a.csv", [], "found 'a', 'b'. Name the column with --column"),
        ("Stimuli\nitem,stim\n1,He left.\n", "a.csv", [], "line 1: this may be a title"),
        ("Stimuli,Spring\n" + CSV, "a.csv", [], "either line 1 or line 2 may be the header"),
        ("Stimuli,Spring\nitem,kind,stim\n1,a,He left.\n", "a.csv", [], "line 1: this may be a title"),
        ("item,stim\n1,He left.\n", "a.txt", [], "found 'item', 'stim'. Name the column"),
        (CSV, "a.csv", ["stim"], "no header names 'stim'; found .*'$"),  # A study has no --column.
        ("item,sentence\n1,Well, no.\n", "a.csv", [], "line 2: 3 cells, but the header has 2"),
        ('item,sentence\n1,"He left.\n2,"She left."\n', "a.csv", [], "line 2: a quote"),
        ("sentence,sentence\na,b\n", "a.csv", [], "several columns"),
        ("item,sentence\n", "a.csv", [], "no sentences"),
        ("\n", "a.txt", [], "no sentences"),
        ("not a zip", "a.xlsx", [], "a.xlsx: missing or damaged"),
        ("", "a.xls", [], "Save it as .xlsx"),
    ],
)
def test_faults_are_named(tmp_path, text, name, columns, message):
    with pytest.raises(InputError, match=message):
        read_sheet(saved(tmp_path, text, name), columns)


def test_a_bad_number_is_placed(tmp_path):
    sheet = read_sheet(saved(tmp_path, "zone;bits\n1;NA\n2;3,5\n"), ["bits"])
    with pytest.raises(InputError, match="line 3: bits is '3,5'"):
        numeric_column(sheet, "bits", "a.csv", allow_gaps=True)


@pytest.mark.parametrize(
    ("word", "tokens", "ends_sentence"),
    [
        ("fell.", "fell .", True),
        ("\u201cDon\u2019t!\u201d", '" Do n\'t ! "', True),
        ("Mr.", "Mr.", False),
        ("U.S.,", "U.S. ,", False),
        ("(well-known)", "-LRB- well - known -RRB-", False),
        ("e-mail", "e-mail", False),
        ("dogs'", "dogs '", False),
        ("$3.50", "$ 3.50", False),
        ("so...", "so ...", True),
        ("Ph.D.,", "Ph.D. ,", False),
        ("Jan.", "Jan.", False),
        ("Fig.", "Fig.", False),
        ("(Fig.)", "-LRB- Fig. -RRB-", False),
        ("'em", "'em", False),
        ("cannot", "can not", False),
    ],
)
def test_tokens(word, tokens, ends_sentence):
    assert tokens_of(word, {"e-mail", "Fig.", "'em"}) == tokens.split()
    assert len(sentences(f"{word} Ann", "e-mail Fig. 'em .", is_open=True)) == 1 + ends_sentence


@pytest.mark.parametrize("mark", ["\t", ","])
def test_a_quote_never_swallows_rows(tmp_path, mark):
    text = 'item|sentence\n1|"The dog slept.\n2|The cat slept.\n3|It woke."\n4|So did I.\n'.replace("|", mark)
    if mark == ",":
        with pytest.raises(InputError, match="line 2: a quote opens a cell that runs on to line 4"):
            read_sheet(saved(tmp_path, text))
    else:
        assert [row["item"] for row in read_sheet(saved(tmp_path, text)).rows] == list("1234")
    broken = read_sheet(saved(tmp_path, f'item{mark}sentence\n1{mark}"It slept,\nand then, it woke."\n'))
    assert broken.rows == [{"item": "1", "sentence": "It slept,\nand then, it woke."}]


def test_a_cell_may_be_long(tmp_path):
    cell = "so, " * 50_000 + "on"
    assert read_sheet(saved(tmp_path, f'item,text\n1,"{cell}"\n')).rows[0]["text"] == cell


def test_json_lines_are_a_table(tmp_path):
    lines = [json.dumps(row | {"item": int(row["item"])}) for row in ROWS]
    assert read_sheet(saved(tmp_path, "\n\n".join(lines), "a.jsonl")).rows == ROWS
    with pytest.raises(InputError, match="line 2: expected one JSON object"):
        read_sheet(saved(tmp_path, f"{lines[0]}\n[1]", "a.jsonl"))


def test_a_workbooks_escapes_are_undone(tmp_path):
    book = openpyxl.Workbook()
    for row in (["sentence"], ["the horse_x000D_\nfell"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_sheet(tmp_path / "a.xlsx").rows[0]["sentence"].split() == ["the", "horse", "fell"]


@pytest.mark.parametrize("text", ["a b\rc\nd\n", "a b c\rd\r", "a b\rc\r\nd\r\n", "a b c\r\r\nd\r\r\n"])
def test_a_stray_carriage_return_ends_no_line(tmp_path, text):
    assert read_text(saved(tmp_path, text)) == "a b c\nd\n"


def sentences(text, vocabulary, is_open=False):
    grammar = SimpleNamespace(word_numbers=dict.fromkeys(vocabulary.split()), is_open=is_open)
    return [" ".join(sentence.tokens) for sentence in split_into_sentences(text.split(), grammar)]


def test_punctuation_beside_a_dash_is_split_off():
    text = "The dog slept.\u2014The dog saw\u2014\u201cthe cat\u201d--and,\u2013slept."
    assert sentences(text, "the dog cat saw and slept") == ["the dog slept", "the dog saw the cat and slept"]


@pytest.mark.parametrize(("typed", "known"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_is_known_in_either_of_its_forms(typed, known):
    word = unicodedata.normalize(known, "café")
    assert sentences(unicodedata.normalize(typed, "Café café."), word) == [f"{word} {word}"]


def test_a_treebanks_stray_token_is_no_abbreviation():
    vocabulary = "he left last week week. his his, mr Mr. Fla. in . ,"
    assert sentences("He left last week. Mr. He left his, in Fla. last week.", vocabulary, is_open=True) == [
        "he left last week .",
        "Mr. He left his , in Fla. last week .",
    ]


def test_an_empty_file_is_read_in_silence(tmp_path, caplog):
    assert read_text(saved(tmp_path, "")) == "" and not caplog.records
