"""Reads the dependency treebanks that `--corpus` names, and assigns their sentences to splits.

The `sample` corpus is a constituency treebank, which head rules convert to dependencies. Those rules cover
its small grammar only.
"""

from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.splits import SPLITS, CorpusOptions, Split
from rllib_parse.data import downloads
from rllib_parse.data.brackets import read_treebank
from rllib_parse.data.downloads import SAMPLE, files_at, split_named_by_path
from rllib_parse.data.tree import Tree
from rllib_parse.envs.dependency.conllu import Block, DependencyTree, read_conllu
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import read_text
from rllib_parse.utils.progress import tracked

SUFFIXES = (".conllu", ".conll")

# A phrase's head is the child whose label comes first here.
HEAD_PRIORITY = ("VP", "VB", "VBN", "VBD", "NP", "NN", "NNS", "NNP", "PRP", "S", "JJ", "RB", "WDT")
# For each relation, the labels of the children that take it. "VP>NP" is an NP whose parent is a VP.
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
# For each universal tag, the Penn Treebank tags that map to it.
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
_RELATION_BY_LABEL = {label: relation for relation, labels in RELATIONS.items() for label in labels.split()}
_UPOS_BY_XPOS = {xpos: upos for upos, tags in UNIVERSAL_TAGS.items() for xpos in tags.split()}


class DependencyExample(NamedTuple):
    """A sentence of a task, with its gold tree."""

    words: tuple[str, ...]
    tree: DependencyTree
    split: Split
    source: str  # The name of its corpus.


class Treebank(NamedTuple):
    """The sentences of all the corpora of a task."""

    examples: tuple[DependencyExample, ...]
    train_blocks: list[Block]  # The train split as it was written, in the order of the text.
    selection: str  # Says how the sentences were split.


class _TreebankFile(NamedTuple):
    blocks: list[Block]
    split: Split | None  # The split that the file's name implies, if any.
    source: str


def sample_trees() -> list[DependencyTree]:
    """Returns the `sample` corpus, converted to dependencies."""
    return [_to_dependencies(tree) for tree in read_treebank(read_text(SAMPLE), "sample").trees]


def _to_dependencies(tree: Tree) -> DependencyTree:
    """Converts a constituency tree with the head rules."""
    xpos: list[str] = []
    arcs: dict[int, tuple[int, str]] = {}  # By dependent, its head and its relation.

    def head_word(node: Tree) -> int:
        """Records the tags and arcs under a node, and returns the number of its head word."""
        children = [child for child in node.children if isinstance(child, Tree)]
        if not children:
            xpos.append(node.label)
            return len(xpos)
        child_heads = [(child.label, head_word(child)) for child in children]
        head_label = min(
            (label for label, _ in child_heads if label in HEAD_PRIORITY), key=HEAD_PRIORITY.index
        )
        candidates = [word for label, word in child_heads if label == head_label]
        head = candidates[-1] if head_label == "NN" else candidates[0]  # A compound's head is its last noun.
        for label, word in child_heads:
            if word != head:
                arcs[word] = (
                    head,
                    _RELATION_BY_LABEL.get(f"{node.label}>{label}") or _RELATION_BY_LABEL[label],
                )
        return head

    arcs[head_word(tree)] = 0, "root"
    heads, labels = zip(*(arcs[word] for word in sorted(arcs)), strict=True)
    upos = tuple(_UPOS_BY_XPOS[tag] for tag in xpos)
    return DependencyTree(tree.words(), upos, tuple(xpos), heads, labels)


def read_examples(options: CorpusOptions, morphology: bool = False) -> Treebank:
    """Reads the corpora, and assigns each sentence to a split. `morphology` keeps lemmas and features."""
    files = [file for entry in dict.fromkeys(options.corpus) for file in _read_corpus(entry, options)]
    present = {file.split or "train" for file in files}
    # The first split that is present supplies the training sentences, and any others are held out.
    held_out = [split for split in SPLITS if split in present][1:]
    if held_out and options.fold is not None:
        raise InputError("this treebank has a split of its own, and so no folds")
    assign_split = options.splitter(present)
    examples = []
    train_blocks = []
    for file in files:
        for block in file.blocks:
            tree = block.with_morphology(block.tree()) if morphology else block.tree()
            examples.append(
                DependencyExample(tree.words, tree, assign_split(file.split, tree.words), file.source)
            )
            if examples[-1].split == "train":
                train_blocks.append(block)
    description = "".join(f"The {split} split is the corpus's own. " for split in held_out)
    rest = "other sentences" if held_out else "sentences"
    return Treebank(tuple(examples), train_blocks, f"{description}The {rest} are shared out by --shares.")


def _read_corpus(entry: str, options: CorpusOptions) -> list[_TreebankFile]:
    """Reads one value of `--corpus`: `sample`, the name of a download, a file or a folder."""
    if entry == "sample":
        return [_TreebankFile(read_conllu("".join(map(str, sample_trees())), entry), "train", entry)]
    download = downloads.catalogue().get(entry)
    names = [name for name in sorted(download.files) if name.endswith(SUFFIXES)] if download else []
    if names:
        paths = [downloads.fetch_corpus(entry) / name for name in names]
    elif download or entry in ("open", "wsj-sample"):
        raise InputError(
            f"the corpus {entry!r} holds no dependency trees. Give ewt, ewt-full, sample or CoNLL-U files"
        )
    else:
        paths = _without_unreleased(files_at(entry, SUFFIXES), Path(entry).expanduser())
    files = []
    for path in tracked(paths, "Reading trees"):
        blocks = read_conllu(read_text(path, options.encoding), str(path))
        split = split_named_by_path(path, str(path) if download else entry)
        files.append(_TreebankFile(blocks, split, Path(entry).name))
    return files


def _without_unreleased(paths: list[Path], folder: Path) -> list[Path]:
    """Drops the files under not-to-release/, where a UD repository repeats even its test sentences."""
    return [path for path in paths if "not-to-release" not in path.relative_to(folder).parts] or paths
