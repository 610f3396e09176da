"""Scores the standard reader on the `treebank` track's test sentences, as that track's searching reference.

python -m benchmarks.standard_reader

It takes about two minutes, and needs the corpus `open` and GPT-2. `benchmarks.leaderboard` reads its file.
"""

import time

import rllib_parse
from benchmarks.leaderboard import STANDARD_READER
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import EVALB_TALLIES, METRICS, evalb_tallies
from rllib_parse.envs.chart.options import TaskOptions
from rllib_parse.envs.chart.tracks import TREEBANK
from rllib_parse.evaluation.intervals import Resampler, RunColumns
from rllib_parse.evaluation.records import sentence_digests
from rllib_parse.utils.files import json_text
from rllib_parse.utils.types import Results


def _tree_of(parse: Results) -> Tree | None:
    return read_treebank(parse["tree"], "a parse", strict=True).trees[0] if parse["tree"] else None


def scores() -> Results:
    """Parses the test sentences. Returns their EVALB F1 with its interval, and the time of an expansion."""
    task = rllib_parse.load_task(**TREEBANK.settings_in(TaskOptions))
    examples = [task.examples[index] for index in task.indices("test")]
    sentences = [example.words for example in examples]
    rllib_parse.parse(sentences[:1], run="standard")  # Loads the libraries and the compiled code.
    started = time.process_time()
    parses = rllib_parse.parse(sentences, run="standard")
    seconds = time.process_time() - started
    tallies = [
        evalb_tallies(example.tree, _tree_of(parse)) for example, parse in zip(examples, parses, strict=True)
    ]
    digests = sentence_digests(sentences)
    run = RunColumns(digests, dict(zip(EVALB_TALLIES, zip(*tallies, strict=True), strict=True)))
    f1, low, high = Resampler(digests, METRICS).resampled([run], TREEBANK.headline).estimate()
    return {
        "reader_version": parses[0]["reader_version"],
        "episodes": len(parses),
        "unfinished": sum(parse["tree"] is None for parse in parses),
        TREEBANK.headline: f1,
        "step_microseconds": round(1e6 * seconds / sum(parse["steps"] for parse in parses), 1),
        "low": low,
        "high": high,
    }


if __name__ == "__main__":
    STANDARD_READER.write_text(json_text(scores()), encoding="utf-8")
