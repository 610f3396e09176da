"""The standard reader's time, against that of GPT-2's surprisal alone."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import rllib_parse
from benchmarks.common import Row, median_seconds
from rllib_parse.families.agenda.language_model import model_folder
from rllib_parse.families.agenda.options import GPT2

PAIRS = Path(__file__).parents[1] / "examples/garden-paths.csv"
# As minicons does it: in one batch, with no correction.
SURPRISAL_ALONE = """
import sys, torch, transformers
name = sys.argv[2]
tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True, pad_token="<|endoftext|>")
model = transformers.AutoModelForCausalLM.from_pretrained(name, local_files_only=True)
texts = [tokenizer.bos_token + line.strip() for line in open(sys.argv[1])]
batch = tokenizer(texts, padding=True, return_tensors="pt")
with torch.no_grad():
    logits = model(**batch).logits[:, :-1]
print(-logits.log_softmax(2).gather(2, batch.input_ids[:, 1:, None]))
"""


def standard(_: str) -> Iterator[Row]:
    with PAIRS.open() as file:
        sentences = [row[name] for row in csv.DictReader(file) for name in ("ambiguous", "unambiguous")][:100]
    run = partial(subprocess.run, check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "sentences.txt")).write_text("\n".join(sentences))
        command = [Path(sys.executable).with_name("rllib-parse"), "read", path]
        alone, first, later = median_seconds(
            partial(run, [sys.executable, "-c", SURPRISAL_ALONE, path, model_folder(GPT2)]),
            lambda: run(command, env=os.environ | {"RLLIB_PARSE_CACHE": tempfile.mkdtemp(dir=folder)}),
            partial(run, command),
            repeats=3,
        )
    for which, ours in (("The first `read`, which compiles", first), ("A later one", later)):
        yield Row(f"{which}: 100 sentences", ours, "GPT-2's surprisal alone", alone, "s", "at most 3x")
    # One item, so that the language model's context grows too.
    short, long = median_seconds(
        *(partial(rllib_parse.read, [" ".join(part)]) for part in (sentences[::10], sentences)), repeats=3
    )
    yield Row("A text of 100 sentences", long, "one of 10", short, "s", "about 10x")
