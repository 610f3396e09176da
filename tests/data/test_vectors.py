import gzip
import hashlib
import zipfile

import numpy as np
import pytest

from rllib_parse import InputError, InputWarning
from rllib_parse.data import downloads
from rllib_parse.data.vectors import load_vectors, read_vectors

TEXT = "the 1 0 0\n. . . 0 2 0\n7 0 0 3\ndog -1 2 1\n"


def zipped(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


FORMS = {
    "plain": lambda path: path.write_text(TEXT),
    "word2vec header": lambda path: path.write_text("4 3\n" + TEXT.replace("\n", " \n")),
    "Windows": lambda path: path.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
    "UTF-16": lambda path: path.write_bytes(TEXT.encode("utf-16")),
    "gzipped": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "zipped": lambda path: zipped(path, vectors=TEXT),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_needed_rows_and_the_mean(tmp_path, form):
    FORMS[form](tmp_path / "file")
    vectors, mean = read_vectors(tmp_path / "file", {". . .", "7", "cat"})
    assert {word: vector.tolist() for word, vector in vectors.items()} == {". . .": [0, 2, 0], "7": [0, 0, 3]}
    assert mean.tolist() == [0, 1, 1]


def test_vectors_are_reduced_padded_and_filled_with_the_mean(tmp_path):
    (tmp_path / "file").write_text(TEXT)
    with pytest.warns(InputWarning, match="1 of the grammar's 4 words"):
        vectors = load_vectors(str(tmp_path / "file"), ["The", "7", "dog", "cat"], 5)
    assert vectors.shape == (5, 5) and not vectors[:, 3:].any()
    assert vectors[3].tolist() == vectors[4].tolist()
    assert np.linalg.norm(vectors[0] - vectors[1]) == pytest.approx(10**0.5)
    assert vectors[:3, 0].var() >= vectors[:3, 1].var()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("just words\n"), "line 1: expected a word"),
        (lambda path: path.write_text(""), "no word vectors"),
        (lambda path: path.write_text("cat 1 2"), "none of the grammar's words"),
        (lambda path: zipped(path, a=TEXT, b=TEXT), "holds 2 files"),
        (lambda path: None, "cannot be read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, write, message):
    write(tmp_path / "file")
    with pytest.raises(InputError, match=message):
        load_vectors(str(tmp_path / "file"), ["the"], 2)


@pytest.mark.parametrize("odd", ["  0.4 0.5 0.6", "cat 1 2", "cat 1 nan 2", "cat 0.1 0.2 0.3 0.4"])
@pytest.mark.parametrize("line", [1, 3])
def test_an_odd_row_is_skipped_and_counted(tmp_path, odd, line):
    rows = TEXT.splitlines()
    (tmp_path / "file").write_text("\n".join([*rows[: line - 1], odd, *rows[line - 1 :]]))
    with pytest.warns(InputWarning, match=f"line {line}: expected a word and 3 numbers.*skipped: 1 of 5"):
        vectors, mean = read_vectors(tmp_path / "file", {"dog", "cat"})
    assert list(vectors) == ["dog"] and mean.tolist() == [0, 1, 1]


def test_vectors_in_a_named_encoding(tmp_path):
    (tmp_path / "file").write_bytes(TEXT.replace("dog", "пёс").encode("cp1251"))
    assert read_vectors(tmp_path / "file", {"пёс"}, encoding="cp1251")[0]["пёс"].tolist() == [-1, 2, 1]


def test_glove_is_downloaded(server, monkeypatch):
    zipped(archive := server.folder / "glove.zip", **{"glove.6B.50d.txt": "", "glove.6B.300d.txt": TEXT})
    monkeypatch.setattr(downloads, "GLOVE_URL", server.url + "glove.zip")
    monkeypatch.setattr(downloads, "GLOVE_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    assert load_vectors("glove", ["the", "dog"], 2).shape == (3, 2)
