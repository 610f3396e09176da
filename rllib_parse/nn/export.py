"""Exports a policy for publication without its corpus, and attaches a corpus to it again.

A run's task holds the corpus's trees, which may be licensed. An export holds only their checksums, so that
anyone who has the same corpus can rebuild the same task.
"""

import json
from dataclasses import replace
from pathlib import Path

from rllib_parse.core.task import derive_task, write_exported_task
from rllib_parse.nn.policy import Policy, find_policy, load_policy
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, output_folder, reading, write_text

CHECKSUMS_FILE = "trees.json"


class OtherCorpusError(InputError):
    """A corpus is not the one that a policy was trained on."""


def export(run: StrPath, out: StrPath) -> Path:
    """Writes a copy of a run's policy that can be published.

    The corpus's paths are left out, and its trees are replaced by checksums. The grammar is kept, and it
    includes the corpus's words. If the task's sentences were generated, the policy is copied whole.

    Args:
        run: A run's folder, or anything else that `load_policy` opens without pickles.
        out: The folder to create.

    Returns:
        The new folder, which `load_policy` can open.

    Raises:
        InputError: If `out` exists, or if `run` has no saved policy or is itself an export.
    """
    policy = load_policy(run)
    folder = output_folder(out)
    if folder.exists():
        raise InputError(f"{folder} exists already. Give a new folder as --out")
    task = policy.task
    if not task.examples:
        raise InputError(f"{run} holds no trees: it is an export already")
    checksums = task.checksums()
    if not checksums:  # The sentences are generated, so there is nothing to withhold.
        with atomically(folder) as scratch:
            policy.save(scratch)
        return folder

    sources = " + ".join(dict.fromkeys(example.source for example in task.examples))
    name_without_paths = f"{sources}, {task.name.rpartition(', ')[2]}"
    options = {name: value for name, value in task.options.items() if name != "corpus"}
    public_task = replace(task, examples=(), name=name_without_paths, options=options)
    with atomically(folder) as scratch:
        replace(policy, task=public_task).save(scratch)
        write_exported_task(public_task, scratch)
        write_text(scratch / CHECKSUMS_FILE, json.dumps(checksums, indent=0))
    return folder


def with_corpus(policy: Policy, folder: Path, corpus: object, encoding: str | None = None) -> Policy:
    """Returns the policy, which was loaded from `folder`, with its task's trees read from `corpus`.

    Raises OtherCorpusError unless the corpus holds every tree of the task.
    """
    if policy.task.examples:
        checksums = policy.task.checksums()
    else:
        with reading((find_policy(folder) or folder) / CHECKSUMS_FILE) as data:
            checksums = json.loads(data)
    if not checksums:
        raise OtherCorpusError(f"{folder} was made from no corpus")

    overrides = {"corpus": corpus}
    if encoding:
        overrides["encoding"] = encoding
    corpus_task = derive_task(policy.task, policy.task.load_keywords | overrides)
    by_checksum = dict(zip(corpus_task.checksums(), corpus_task.examples, strict=True))
    if missing_count := sum(checksum not in by_checksum for checksum in checksums):
        raise OtherCorpusError(
            f"this corpus lacks {missing_count} of the {len(checksums)} trees that {folder} was made from "
            f"({policy.task.name})"
        )
    examples = tuple(by_checksum[checksum] for checksum in checksums)
    return replace(policy, task=replace(policy.task, examples=examples))
