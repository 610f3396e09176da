"""Reads the searcher's treebank, and refines its labels, such as `VP` into `VP^finite` and `VP^passive`.

With the treebank's own labels, a verb can be attached nearly anywhere, so nothing would force a repair.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import islice

from rllib_parse.data.tokens import straightened
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import ADJUNCT_TAGS, bare_category, strip_function_tags
from rllib_parse.data.treebanks import Example, TreeSelection, find_documents, is_unrestricted, select_trees
from rllib_parse.envs.agenda.options import SearcherTaskOptions
from rllib_parse.utils.errors import InputError

MARK = "^"  # Stands between a treebank's label and its refinement.
VERB_FORMS = {
    "VBD": "finite",
    "VBZ": "finite",
    "VBP": "finite",
    "MD": "finite",
    "VBN": "passive",
    "VBG": "ing",
    "TO": "to",
    "VB": "bare",
}
FORMS_OF_HAVE = ("have", "has", "had", "having", "'ve", "'d")
# A frequent word with one of these tags gets a tag of its own. A phrase is closed before the next word is
# read, so that word bears on the decision only through its tag, which must tell "of" from "because".
FUNCTION_WORD_TAGS = ("IN", "CC", "WRB", "RB", "VBD", "VBZ", "VBP", "VBN", "VB", ":", ".")
MIN_FUNCTION_WORD_COUNT = 150


def read_trees(options: SearcherTaskOptions) -> TreeSelection:
    """Reads the trees that the options select, with their function tags.

    Of trees that differ only in their function tags, the first is kept.
    """
    documents = find_documents(options.corpus)
    examples, selection = select_trees(documents, options.rung())
    if options.unrestricted:
        unrestricted = list(filter(is_unrestricted, documents))
        if not unrestricted:
            raise InputError("--unrestricted knows of no such text in this corpus. masc and gum have some")
        allowed = {example.tree for example in select_trees(unrestricted, options.rung()).examples}
        examples = [example for example in examples if example.split != "train" or example.tree in allowed]
    distinct: dict[Tree, Example] = {}
    for example in examples:
        assert example.tree
        distinct.setdefault(strip_function_tags(example.tree), example)
    return TreeSelection(list(distinct.values()), selection)


def base_label(label: str) -> str:
    """Returns the treebank's label that a label refines."""
    return label.partition(MARK)[0] or label


def is_preterminal(node: Tree) -> bool:
    """Returns whether the node's only child is a word."""
    return len(node.children) == 1 and isinstance(node.children[0], str)


def lexical_tags(trees: Iterable[Tree]) -> set[str]:
    """Returns the tags that frequent function words get for themselves, such as `IN^of`."""
    counts = Counter(
        f"{node.label}{MARK}{node.words()[0].lower()}"
        for tree in trees
        for node in tree.subtrees()
        if is_preterminal(node) and node.label in FUNCTION_WORD_TAGS
    )
    return {tag for tag, count in counts.items() if count >= MIN_FUNCTION_WORD_COUNT}


def refined(node: Tree | str, lexical: Container[str], parent: str = "", follows_have: bool = False) -> Tree:
    """Returns a tree with refined labels, and without its function tags.

    Verb phrases and clauses gain their verb's form, and subjects and subordinate clauses are marked.

    Args:
        node: A tree with function tags.
        lexical: The tags from `lexical_tags`.
        parent: The label of the node's parent.
        follows_have: Whether the verb before the node is a form of "have", which makes a participle perfect.
    """
    if isinstance(node, str):  # A word that has sisters, and no tag.
        return Tree("XX", (node,))
    if is_preterminal(node):
        return Tree(_refined_tag(node, lexical, parent, follows_have), node.children)

    label = bare_category(node.label)
    children: list[Tree] = []
    child_follows_have = follows_have and label == "VP"
    for child in node.children:
        refined_child = refined(child, lexical, label, child_follows_have)
        children.append(refined_child)
        if is_preterminal(refined_child) and base_label(refined_child.label) in VERB_FORMS:
            child_follows_have = straightened(refined_child.words()[0]).lower() in FORMS_OF_HAVE

    function_tags = set(node.label.split("-")[1:])
    refinement = _phrase_refinement(label, function_tags, children, follows_have)
    return Tree(f"{label}{MARK}{refinement}" if refinement else label, tuple(children))


def _refined_tag(node: Tree, lexical: Container[str], parent: str, follows_have: bool) -> str:
    tag = bare_category(node.label)
    word = node.words()[0].lower()
    if tag == "IN" and parent == "SBAR":
        return f"IN{MARK}that" if word == "that" else f"IN{MARK}conjunction"
    lexical_tag = f"{tag}{MARK}{word}"
    if lexical_tag in lexical:
        return lexical_tag
    if tag == "VBN" and follows_have:
        return f"VBN{MARK}perfect"
    return tag


def _phrase_refinement(
    label: str, function_tags: set[str], children: Sequence[Tree], follows_have: bool
) -> str:
    """Returns what refines a phrase's label, or "" if nothing does. Its `children` are already refined."""
    if label == "VP":
        form = _verb_form(children)
        return "perfect" if form == "passive" and follows_have else form
    if label == "S":
        return _clause_form(children)
    if "SBJ" in function_tags:
        return "subject"
    if label == "SBAR":
        if function_tags & ADJUNCT_TAGS:
            return "adverbial"
        if _starts_with_wh(children[0]):
            return "wh"
        if base_label(children[0].label) == "S":
            return "bare"
    return ""


def _verb_form(children: Iterable[Tree]) -> str:
    """Returns the form of the first verb or verb phrase that has one, or else ""."""
    for child in children:
        label = base_label(child.label)
        form = child.label.partition(MARK)[2] if label == "VP" else VERB_FORMS.get(label)
        if form:
            return form
    return ""


def _clause_form(children: Sequence[Tree]) -> str:
    """Returns the form of a clause's verb, or "gapped" for a finite clause with no subject."""
    labels = [child.label for child in children]
    form = _verb_form(children)
    if not form and f"S{MARK}finite" in labels:
        form = "finite"
    has_subject = any(label.endswith("subject") or base_label(label) in ("NP", "S") for label in labels)
    return "gapped" if form == "finite" and not has_subject else form


def _starts_with_wh(phrase: Tree) -> bool:
    """Returns whether a phrase or its first child has a wh-label. GUM often calls such a phrase an NP."""
    return any(node.label.startswith("W") for node in islice(phrase.subtrees(), 2))
