"""Turns what `--corpus` names into dependency trees, and splits them.

The `sample` corpus as dependency trees. The rules cover its small grammar, and no other.
"""

from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.splits import SPLITS, CorpusOptions, Split
from rllib_parse.data import downloads
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SAMPLE, files_at, named_split
from rllib_parse.data.tree import Tree
from rllib_parse.envs.dependency.conllu import DependencyTree, read_conllu
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import read_text
from rllib_parse.utils.progress import tracked

# A phrase's head is its child with the earliest of these labels.
HEADS = ("VP", "VB", "VBN", "VBD", "NP", "NN", "NNS", "NNP", "PRP", "S", "JJ", "RB", "WDT")
RELATIONS = {
    "nsubj": "NP-SBJ WHNP",
    "obj": "VP>NP",
    "conj": "NP",
    "obl": "PP-LOC VP>PP",
    "nmod": "PP",
    "ccomp": "VP>SBAR",
    "acl:relcl": "SBAR",
    "xcomp": "S ADJP-PRD",
    "advmod": "ADVP RB",
    "aux": "MD VBD",
    "mark": "TO SBAR>IN",
    "case": "IN",
    "det": "DT",
    "nmod:poss": "PRP$",
    "amod": "JJ",
    "nummod": "CD",
    "compound": "NN",
    "cc": "CC",
}
UNIVERSAL_TAGS = {
    "PRON": "PRP PRP$ WDT",
    "PROPN": "NNP",
    "NOUN": "NN NNS",
    "VERB": "VB VBD VBN",
    "AUX": "MD",
    "DET": "DT",
    "NUM": "CD",
    "ADJ": "JJ",
    "ADV": "RB",
    "ADP": "IN",
    "PART": "TO",
    "CCONJ": "CC",
}
_RELATION, _UPOS = (
    {key: name for name, keys in table.items() for key in keys.split()}
    for table in (RELATIONS, UNIVERSAL_TAGS)
)


def sample_trees() -> list[DependencyTree]:
    return [_converted(tree) for tree in read_treebank(read_text(SAMPLE), "sample").trees]


def _converted(tree: Tree) -> DependencyTree:
    tags: list[str] = []
    arcs: dict[int, tuple[int, str]] = {}

    def head_word(node: Tree) -> int:
        children = [child for child in node.children if isinstance(child, Tree)]
        if not children:
            tags.append(node.label)
            return len(tags)
        found = [(child.label, head_word(child)) for child in children]
        best = min((label for label, _ in found if label in HEADS), key=HEADS.index)
        head = [word for label, word in found if label == best][-1 if best == "NN" else 0]
        for label, word in found:
            if word != head:
                arcs[word] = head, _RELATION.get(f"{node.label}>{label}") or _RELATION[label]
        return head

    arcs[head_word(tree)] = 0, "root"
    heads, labels = zip(*(arcs[word] for word in sorted(arcs)), strict=True)
    return DependencyTree(tree.words(), tuple(_UPOS[tag] for tag in tags), tuple(tags), heads, labels)


SUFFIXES = (".conllu", ".conll")


class DependencyExample(NamedTuple):
    words: tuple[str, ...]
    tree: DependencyTree
    split: Split
    source: str


class _File(NamedTuple):
    trees: list[DependencyTree]
    named: Split | None
    source: str


def read_examples(options: CorpusOptions) -> tuple[list[DependencyExample], str]:
    """The examples, and how they were split."""
    files = [file for entry in dict.fromkeys(options.corpus) for file in _read(entry, options)]
    present = {file.named or "train" for file in files}
    given = [split for split in SPLITS if split in present][1:]
    if given and options.fold is not None:
        raise InputError("this treebank has a split of its own, and so no folds")
    split_of = options.splitter(present)
    examples = [
        DependencyExample(tree.words, tree, split_of(named, tree.words), source)
        for trees, named, source in files
        for tree in trees
    ]
    whole = "".join(f"The {split} split is the corpus's own. " for split in given)
    return examples, whole + f"The {'other ' * bool(given)}sentences are shared out by --shares."


def _read(entry: str, options: CorpusOptions) -> list[_File]:
    if entry == "sample":
        return [_File(sample_trees(), "train", entry)]
    named = downloads.catalogue().get(entry)
    if named and (names := [name for name in sorted(named.files) if name.endswith(SUFFIXES)]):
        paths = [downloads.fetch_corpus(entry) / name for name in names]
    elif named or entry in ("open", "wsj-sample"):
        raise InputError(
            f"the corpus {entry!r} holds no dependency trees. Give ewt, ewt-full, sample or CoNLL-U files"
        )
    else:
        paths = _without_sources(files_at(entry, SUFFIXES), Path(entry).expanduser())
    files, keeps_more = [], getattr(options, "morphology", False)
    for path in tracked(paths, "Reading trees"):
        blocks = read_conllu(read_text(path, options.encoding), str(path))
        trees = [block.with_morphology(block.tree()) if keeps_more else block.tree() for block in blocks]
        files.append(_File(trees, named_split(path, str(path) if named else entry), Path(entry).name))
    return files


def _without_sources(paths: list[Path], folder: Path) -> list[Path]:
    """A UD repository keeps its sentences again under not-to-release/, the test ones included."""
    return [path for path in paths if "not-to-release" not in path.relative_to(folder).parts] or paths
