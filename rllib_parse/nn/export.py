"""A policy fit to publish: without its corpus's trees, which may be licensed, but with their checksums."""

import json
from dataclasses import replace
from pathlib import Path

from rllib_parse.core.task import task_like, write_task_apart
from rllib_parse.nn.policy import Policy, find_policy, load_policy
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, atomically, output_folder, reading, write_text

CHECKSUMS = "trees.json"


class OtherCorpusError(InputError):
    """A corpus is not the one that a policy was made from."""


def export(run: StrPath, out: StrPath) -> Path:
    """The grammar stays, with the corpus's words in it. The corpus's paths do not."""
    policy, folder = load_policy(run), output_folder(out)
    if folder.exists():
        raise InputError(f"{folder} exists already. Give a new folder as --out")
    task = policy.task
    if not task.examples:
        raise InputError(f"{run} holds no trees: it is an export already")
    if not (checksums := task.checksums()):  # Its sentences are generated, so nothing need be held back.
        with atomically(folder) as scratch:
            policy.save(scratch)
        return folder
    sources = " + ".join(dict.fromkeys(example.source for example in task.examples))
    options = {name: value for name, value in task.options.items() if name != "corpus"}
    bare = replace(task, examples=(), name=f"{sources}, {task.name.rpartition(', ')[2]}", options=options)
    with atomically(folder) as scratch:
        replace(policy, task=bare).save(scratch)
        write_task_apart(bare, scratch)
        write_text(scratch / CHECKSUMS, json.dumps(checksums, indent=0))
    return folder


def with_corpus(policy: Policy, folder: Path, corpus: object, encoding: str | None = None) -> Policy:
    """The policy with its trees taken from `corpus`, which must hold every one of them."""
    if policy.task.examples:
        checksums = policy.task.checksums()
    else:
        with reading((find_policy(folder) or folder) / CHECKSUMS) as data:
            checksums = json.loads(data)
    if not checksums:
        raise OtherCorpusError(f"{folder} was made from no corpus")
    changes = {"corpus": corpus} | ({"encoding": encoding} if encoding else {})
    offered = task_like(policy.task, policy.task.chosen_by | changes)
    by_checksum = dict(zip(offered.checksums(), offered.examples, strict=True))
    if lacking := sum(checksum not in by_checksum for checksum in checksums):
        raise OtherCorpusError(
            f"this corpus lacks {lacking} of the {len(checksums)} trees that {folder} was made from "
            f"({policy.task.name})"
        )
    return replace(policy, task=replace(policy.task, examples=tuple(map(by_checksum.__getitem__, checksums))))
