"""The `sample` corpus as dependency trees. The rules cover its small grammar, and no other."""

from rllib_parse.corpora.brackets import read_treebank
from rllib_parse.corpora.sources import SAMPLE
from rllib_parse.corpora.tree import Tree
from rllib_parse.families.dependency.conllu import DependencyTree
from rllib_parse.utils.files import read_text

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
