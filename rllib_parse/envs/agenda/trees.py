"""Between a treebank's trees and the finer ones that the searcher builds.

With plain labels a verb can be attached nearly anywhere, and nothing forces a repair.
"""

from collections import Counter
from collections.abc import Container, Iterable
from itertools import islice

from rllib_parse.data.tokens import straightened
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import ADJUNCT_TAGS, bare_category, strip_function_tags
from rllib_parse.data.treebanks import Example, Rung, find_documents, is_unrestricted, select_rung
from rllib_parse.envs.agenda.options import SearcherTaskOptions
from rllib_parse.utils.errors import InputError

MARK = "^"  # Between a treebank's label and what refines it.
FORMS = {
    **dict.fromkeys(("VBD", "VBZ", "VBP", "MD"), "finite"),
    **{"VBN": "passive", "VBG": "ing", "TO": "to", "VB": "bare"},
}
HAVE = ("have", "has", "had", "having", "'ve", "'d")
# A phrase is closed before the next word is read, so that word's tag must tell "of" from "because".
FUNCTION_TAGS, COMMON = ("IN", "CC", "WRB", "RB", "VBD", "VBZ", "VBP", "VBN", "VB", ":", "."), 150


def read_trees(options: SearcherTaskOptions) -> Rung:
    """Trees that differ only in their function tags are repeats."""
    documents = find_documents(options.corpus)
    examples, selection = select_rung(documents, options.rung())
    if options.unrestricted:
        if not (free := list(filter(is_unrestricted, documents))):
            raise InputError("--unrestricted knows of no such text in this corpus. masc and gum have some")
        allowed = {example.tree for example in select_rung(free, options.rung()).examples}
        examples = [example for example in examples if example.split != "train" or example.tree in allowed]
    distinct: dict[Tree, Example] = {}
    for example in examples:
        assert example.tree
        distinct.setdefault(strip_function_tags(example.tree), example)
    return Rung(list(distinct.values()), selection)


def plain(label: str) -> str:
    return label.partition(MARK)[0] or label


def is_tag(node: Tree) -> bool:
    return len(node.children) == 1 and isinstance(node.children[0], str)


def own_tags(trees: Iterable[Tree]) -> set[str]:
    """The common function words, which get tags of their own."""
    nodes = (
        node for tree in trees for node in tree.subtrees() if is_tag(node) and node.label in FUNCTION_TAGS
    )
    counts = Counter(f"{node.label}{MARK}{node.words()[0].lower()}" for node in nodes)
    return {tag for tag, count in counts.items() if count >= COMMON}


def _form_of(children: Iterable[Tree]) -> str:
    """That of the first verb or verb phrase."""
    forms = (
        one.label.partition(MARK)[2] if plain(one.label) == "VP" else FORMS.get(plain(one.label))
        for one in children
    )
    return next(filter(None, forms), "")


def _opens_with_wh(node: Tree) -> bool:
    """GUM often labels such a phrase as a plain NP."""
    return any(one.label.startswith("W") for one in islice(node.subtrees(), 2))


def _refined_tag(node: Tree, lexical: Container[str], parent: str, follows_have: bool) -> str:
    label = bare_category(node.label)
    if (label, parent) == ("IN", "SBAR"):
        return f"IN{MARK}{'that' if node.words()[0].lower() == 'that' else 'conjunction'}"
    if (own := f"{label}{MARK}{node.words()[0].lower()}") in lexical:
        return own
    return f"VBN{MARK}perfect" if label == "VBN" and follows_have else label


def refined(node: Tree | str, lexical: Container[str], parent: str = "", follows_have: bool = False) -> Tree:
    """Verb phrases and clauses gain their verb's form, and subjects and adverbial clauses a mark."""
    if isinstance(node, str):  # A word that stands beside others with no tag.
        return Tree("XX", (node,))
    label, functions = bare_category(node.label), set(node.label.split("-")[1:])
    if is_tag(node):
        return Tree(_refined_tag(node, lexical, parent, follows_have), node.children)
    children: tuple[Tree, ...] = ()
    for child in node.children:
        verbs = [one.words()[0] for one in children if is_tag(one) and plain(one.label) in FORMS]
        is_perfect = straightened(verbs[-1]).lower() in HAVE if verbs else follows_have and label == "VP"
        children += (refined(child, lexical, label, is_perfect),)
    labels, detail = [child.label for child in children], "subject" * ("SBJ" in functions)
    if label == "VP":
        detail = _form_of(children)
        detail = "perfect" if detail == "passive" and follows_have else detail
    elif label == "S":
        detail = _form_of(children) or "finite" * (f"S{MARK}finite" in labels)
        has_subject = any(one.endswith("subject") or plain(one) in ("NP", "S") for one in labels)
        detail = "gapped" if detail == "finite" and not has_subject else detail
    elif label == "SBAR" and not detail:
        opening = "wh" if _opens_with_wh(children[0]) else "bare" * (plain(labels[0]) == "S")
        detail = "adverbial" if functions & ADJUNCT_TAGS else opening
    return Tree(f"{label}{MARK}{detail}" if detail else label, children)
