import openpyxl
import pytest

from rllib_parse import InputError, InputWarning
from rllib_parse.corpora.sheets import numbers_in, read_sheet
from rllib_parse.corpora.tokens import tokens_of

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
        (CSV, "a.csv", ["stim"], "no header names 'stim'"),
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
        numbers_in(sheet, "bits", "a.csv", allow_gaps=True)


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
        ("so...", "so ...", False),
        ("cannot", "can not", False),
    ],
)
def test_tokens(word, tokens, ends_sentence):
    assert tokens_of(word, {"e-mail"}) == (tokens.split(), ends_sentence)
