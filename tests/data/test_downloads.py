import hashlib
import os
import zipfile
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from rllib_parse import InputError, load_task
from rllib_parse.data import downloads

TREE = b"( (S (NP-SBJ (PRP He)) (VP (VBD sighed))))\n"


@pytest.fixture
def toy(server, monkeypatch):
    files = {"a.mrg": ["deep/a.mrg", hashlib.sha256(TREE).hexdigest()]}
    source = downloads.Source("trees", "By the toy makers", "Toy licence 1.0", server.url, files, r"\.mrg$")
    monkeypatch.setattr(downloads, "catalogue", lambda: {"toy": source})
    (server.folder / "deep").mkdir()
    return server.folder / "deep" / "a.mrg"


def test_a_corpus_is_downloaded_once_with_its_licence_shown(toy, server, capsys):
    toy.write_bytes(TREE)
    assert load_task("toy").examples == load_task("toy").examples
    assert server.requests == ["/deep/a.mrg"]
    out, err = capsys.readouterr()
    assert not out and err.count("Toy licence 1.0") == 1


def test_the_data_folder_comes_first(toy, server, tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    monkeypatch.setenv("RLLIB_PARSE_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"lacks 1 of the corpus's files, such as a\.mrg"):
        load_task("toy")
    (tmp_path / "toy" / "a.mrg").write_bytes(TREE)
    assert load_task("toy").examples[0].words == ("He", "sighed")
    assert not server.requests


@pytest.mark.parametrize(("served", "cause"), [(None, "404"), (TREE + b" ", "checksum is wrong")])
def test_a_failed_or_tampered_download_leaves_nothing(toy, server, tmp_path, monkeypatch, served, cause):
    monkeypatch.setattr(downloads, "RETRIES", 1)
    if served:
        toy.write_bytes(served)
    with pytest.raises(InputError, match=f"{server.url}deep/a.mrg.*{cause}.*{tmp_path}/cache/corpora/toy"):
        load_task("toy")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("fault", ["too many requests", "dropped"])
def test_a_download_is_tried_again(toy, server, monkeypatch, fault):
    toy.write_bytes(TREE)
    serve = SimpleHTTPRequestHandler.do_GET

    def fail_once(handler):
        monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", serve)
        if fault != "dropped":
            handler.send_error(429)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", fail_once)
    assert load_task("toy").examples[0].words == ("He", "sighed")
    assert SimpleHTTPRequestHandler.do_GET is serve


def test_the_catalogue_matches_the_real_files(open_corpus):
    for name, source in downloads.catalogue().items():
        if (folder := Path(os.environ["RLLIB_PARSE_DATA"], name)).is_dir():
            for file, (_, checksum) in source.files.items():
                assert hashlib.sha256((folder / file).read_bytes()).hexdigest() == checksum
    assert [len(downloads.catalogue()[name].files) for name in ("masc", "gum")] == [63, 237]


@pytest.fixture
def nltk_home(tmp_path, monkeypatch):
    import nltk

    home = tmp_path / "nltk_data"
    (home / "corpora").mkdir(parents=True)
    monkeypatch.setattr(nltk.data, "path", [str(home)])
    return home


def write_sample(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("treebank/combined/wsj_0001.mrg", TREE)
        archive.writestr("treebank/combined/README", "not trees")


@pytest.mark.parametrize("unpacked", [False, True])
def test_wsj_sample_is_found_through_nltk(nltk_home, monkeypatch, unpacked):
    monkeypatch.delattr("nltk.downloader.Downloader.download")
    write_sample(archive := nltk_home / "corpora" / "treebank.zip")
    if unpacked:
        zipfile.ZipFile(archive).extractall(archive.parent)
        archive.unlink()
    assert [example.source for example in load_task("wsj-sample").examples] == ["wsj-sample"]


def test_wsj_sample_is_downloaded_through_nltk(nltk_home, monkeypatch, capsys):
    def download(self, package, **_):
        write_sample(nltk_home / "corpora" / f"{package}.zip")

    def fail(self, package, **_):
        raise ValueError("no route")

    monkeypatch.setattr("nltk.downloader.Downloader.download", fail)
    with pytest.raises(InputError, match=r"no route.*treebank\.zip in .*corpora"):
        load_task("wsj-sample")
    monkeypatch.setattr("nltk.downloader.Downloader.download", download)
    assert len(load_task("wsj-sample").examples) == 1
    assert "non-commercial" in capsys.readouterr().err
