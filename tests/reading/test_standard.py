"""The reader that comes with the package."""

import json
import shutil

import pytest

import rllib_parse
from rllib_parse.data.stimuli import split_into_sentences
from rllib_parse.envs.agenda.inventory import PERSONAL
from rllib_parse.envs.agenda.version import searcher_version
from rllib_parse.nn.policy import load_policy
from rllib_parse.reading.columns import WHOLE_SENTENCE
from rllib_parse.reading.opening import open_reader, reader_folder
from tests.reading.test_reading import EXAMPLES, column

FOLDER = reader_folder("standard")
HUNTED = "While the man hunted the deer ran into the woods."


def test_it_is_small_and_holds_no_text():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 10_000_000
    assert {path.suffix for path in FOLDER.iterdir()} == {"", ".json", ".safetensors"}
    task = json.loads((FOLDER / "task.json").read_bytes())
    words = task["grammar"]["inventory"]["words"]
    assert task["options"]["unrestricted"] and not task["examples"]
    assert words == sorted(words) and not any(map(PERSONAL.search, words))


def test_its_treebanks_unsplit_contractions_are_split():
    [sentence] = split_into_sentences(
        ["It's", "raining,", "and", "it\u2019s", "late."], load_policy(FOLDER).task.grammar.inventory
    )
    assert sentence.tokens == ["It", "'s", "raining", ",", "and", "it", "'s", "late", "."]


def test_weights_that_are_cut_short_are_named(cli, tmp_path):
    weights = shutil.copytree(FOLDER, tmp_path / "reader") / "task.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    done = cli("read", EXAMPLES / "stimuli.csv", "--run", weights.parent)
    assert done.status == 1 and done.err.startswith(f"error: {weights}: missing or damaged")


def test_the_help_gives_the_readers_own_limits(cli):
    text, limits = " ".join(cli("read", "--help").out.split()), load_policy(FOLDER).episode_options
    grammars = open_reader(grammar=EXAMPLES / "horse.cfg").env.options
    assert (
        f"The standard reader has {limits.word_budget}, and a grammar {grammars.word_budget}. --max" in text
    )
    assert f"a grammar have {limits.max_sentence}." in text and grammars.max_sentence == limits.max_sentence
    assert f"The standard reader has {limits.order}." in text


def test_only_its_own_weights_have_its_version():
    policy = load_policy(FOLDER)
    name = searcher_version(policy).split()[0]
    assert name == "standard-1" and name in (FOLDER / "NOTICE").read_text()
    next(iter(policy.model.state_dict().values())).add_(1)
    assert searcher_version(policy).startswith("searcher-")


@pytest.mark.usefixtures("gpt2")
def test_it_gives_the_table_that_its_version_gave():
    """Another processor rounds GPT-2's vectors a little differently."""
    rows = rllib_parse.read([HUNTED])
    assert column(rows, "belief_update") == pytest.approx(
        [0, 0.01, 0.0, 0.81, 0.0, 0.0, 6.43, 0.04, 0.0, 0.1], abs=0.1
    )
    assert " ".join(column(rows, "tag")) == "IN DT NN VBD DT NN VBD IN DT NNS+."


@pytest.mark.usefixtures("gpt2")
def test_no_row_but_the_last_depends_on_later_words():
    words = f"{HUNTED} It didn't come back, and he went home.".split()
    whole, *starts = (rllib_parse.read([" ".join(words[:end])]) for end in (None, *range(2, len(words))))
    for start in starts:
        for short, long in zip(start[:-1], whole, strict=False):
            assert {name for name in short if short[name] != long[name]} <= {"sentence", *WHOLE_SENTENCE}


@pytest.mark.usefixtures("gpt2")
def test_it_reads_with_no_ray(fresh_python, tmp_path):
    code = """
import sys
from rllib_parse.cli import main
try:
    main(sys.argv[1:])
finally:
    assert "ray" not in sys.modules
"""
    fresh_python(code, "read", EXAMPLES / "stimuli.csv", "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().count("standard-1") == 4 * 7


@pytest.mark.usefixtures("gpt2")
def test_its_name_is_taken_for_a_run(cli):
    [row] = cli("parse", "--run", "standard", "--json", "The dog barked.").json()
    assert row["tree"] == "(S (NP (DT The) (NN dog)) (VP (VBD barked)) (. .))"
    assert row["reader_version"].startswith("standard-1")


@pytest.mark.usefixtures("gpt2")
def test_it_keeps_the_beams_of_only_the_latest_sentences():
    reader = open_reader(None)
    reader.read_all([("Dogs", "bark"), ("Cats", "purr")])
    for seed in range(2):
        reader.read_all([("Birds", "sing")], [seed])
    cache = reader._beliefs.cache_info()
    assert (cache.currsize, cache.misses) == (1, 1)
