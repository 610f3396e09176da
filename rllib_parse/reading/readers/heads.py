"""Head rules, which turn a tree with Penn Treebank labels into dependencies between its tokens.

Function words are heads: a preposition heads its phrase, an auxiliary its verb phrase, and a complementiser
or wh-phrase its clause. The trees have no empty elements, so rules also find the gap of each filler.
"""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from rllib_parse.data.tokens import is_punctuation
from rllib_parse.data.tree import Tree


def _labels(text: str) -> frozenset[str]:
    return frozenset(text.split())


# `N`, `V` and `P` are not the treebank's, but small grammars often have them.
NOUNS = _labels("NN NNS NNP NNPS N")
FINITE_VERBS = _labels("VBD VBZ VBP MD V")
VERBS = FINITE_VERBS | _labels("VB VBG VBN TO")
ADJECTIVES = _labels("JJ JJR JJS")
ADVERBS = _labels("RB RBR RBS")
WH_WORDS = _labels("WDT WP WP$ WRB")
CLAUSES = _labels("S SQ SINV")
SUBORDINATE_CLAUSES = _labels("SBAR SBARQ")
NOUN_PHRASES = _labels("NP NML NX WHNP")
KNOWN_TAGS = NOUNS | VERBS | ADJECTIVES | ADVERBS | WH_WORDS | _labels("CC CD DT IN PRP UH")

# Each rule is a list of the labels that may head the phrase. The first set that any child is in decides.
# If none does, the first child is the head.
_CLAUSE_RULE = [VERBS | {"VP"}, CLAUSES, _labels("ADJP PP")]
_PREPOSITION_RULE = [_labels("IN TO P VBG VBN RP PP")]
HEAD_RULES: dict[str, Sequence[Container[str]]] = {
    **dict.fromkeys(NOUN_PHRASES, (NOUNS | {"NML", "NX"}, NOUN_PHRASES, ADJECTIVES | {"CD", "PRP", "QP"})),
    **dict.fromkeys(CLAUSES, _CLAUSE_RULE),
    **dict.fromkeys(SUBORDINATE_CLAUSES, (WH_WORDS | _labels("WHNP WHADVP WHADJP WHPP IN"),)),
    **dict.fromkeys(("PP", "WHPP"), _PREPOSITION_RULE),
    "VP": [VERBS, {"VP"}],
    "ADJP": [ADJECTIVES | {"VBN", "VBG"}, {"ADJP"}],
    "ADVP": [ADVERBS, {"ADVP"}],
}
# The phrases that a head requires, if they follow it. Prepositional phrases are all taken as optional.
COMPLEMENTS: dict[str, Container[str]] = {
    "VP": CLAUSES | _labels("NP VP ADJP SBAR"),
    **dict.fromkeys(("PP", "WHPP"), CLAUSES | NOUN_PHRASES | _labels("PP SBAR ADJP ADVP")),
    **dict.fromkeys(SUBORDINATE_CLAUSES, CLAUSES),
    "SQ": _labels("NP VP ADJP"),
}


class Phrase(NamedTuple):
    """A node with its head. A token is a phrase with no children, whose label is its tag."""

    label: str
    start: int  # Its first token that is not punctuation.
    head: int
    children: tuple["Phrase", ...]  # Without punctuation.


class Dependency(NamedTuple):
    """The link from a token to a phrase that depends on it."""

    governor: int
    dependent: Phrase
    is_complement: bool  # Whether the governor requires the phrase.


class Gap(NamedTuple):
    """The link from a filler, such as a relative pronoun, to the position where it is understood."""

    opened_at: int  # The first token of the filler, or of the clause if the filler is silent.
    crossed: range  # The tokens between the filler and the gap.
    filled_at: int  # The verb or preposition that the gap belongs to.


class DependencyParse(NamedTuple):
    """A sentence's dependencies. Punctuation takes no part in them."""

    tags: list[str]
    root: Phrase | None  # None if the sentence is all punctuation.
    dependencies: list[Dependency]
    gaps: list[Gap]


def dependency_parse(tree: Tree) -> DependencyParse:
    """Applies the head rules to a tree, without recursion."""
    tags: list[str] = []
    dependencies: list[Dependency] = []
    gaps: list[Gap] = []
    open_nodes: list[tuple[str, list[Phrase]]] = [("", [])]  # Each label, with the children so far.
    for node in tree.walk():
        if isinstance(node, Tree):
            open_nodes.append((node.label, []))
        elif node is not None:
            tag, children = open_nodes[-1]
            if not is_punctuation(node):
                children.append(Phrase(tag, len(tags), len(tags), ()))
            tags.append(tag)
        else:
            label, children = open_nodes.pop()
            if not children:
                continue
            parent_label, sisters = open_nodes[-1]
            if len(children) == 1 and children[0].label == label:
                sisters.append(children[0])
                continue
            head = _head_child(label, children)
            dependencies += _dependencies(label, children, head)
            sisters.append(Phrase(label, children[0].start, head.head, tuple(children)))
            if label in SUBORDINATE_CLAUSES and (gap := _gap(children, parent_label)):
                gaps.append(gap)
    [(_, roots)] = open_nodes
    return DependencyParse(tags, roots[0] if roots else None, dependencies, gaps)


def _head_child(label: str, children: Sequence[Phrase]) -> Phrase:
    """Returns the first child that the label's rule allows, or the last noun of a compound."""
    for allowed in HEAD_RULES.get(label, ()):
        for index, child in enumerate(children):
            if child.label in allowed:
                if label in NOUN_PHRASES and allowed is not NOUN_PHRASES:
                    return _last_before_conjunction(children[index:], allowed)
                return child
    return children[0]


def _last_before_conjunction(children: Sequence[Phrase], allowed: Container[str]) -> Phrase:
    head = children[0]
    for child in children:
        if child.label == "CC":
            break
        if child.label in allowed:
            head = child
    return head


def _dependencies(label: str, children: Sequence[Phrase], head: Phrase) -> Iterator[Dependency]:
    """Links each other child to the head. A later conjunct is the complement of its conjunction instead."""
    previous = head
    for child in children:
        follows_head = child.head > head.head
        if follows_head and previous.label == "CC":
            yield Dependency(previous.head, child, True)
        elif child is not head:
            is_conjunct = bool(head.children) and head.label == child.label
            is_complement = follows_head and not is_conjunct and child.label in COMPLEMENTS.get(label, ())
            yield Dependency(head.head, child, is_complement)
        previous = child


def _child(phrase: Phrase, labels: Container[str]) -> Phrase | None:
    return next((child for child in phrase.children if child.label in labels), None)


def _is_wh(phrase: Phrase) -> bool:
    """Returns whether a phrase is a wh-phrase. Some treebanks label it NP, and mark only its first word."""
    return phrase.label.startswith("WH") or any(
        node.label in WH_WORDS for node in (phrase, *phrase.children[:1])
    )


def _gap(children: Sequence[Phrase], parent_label: str) -> Gap | None:
    """Returns the gap of a relative clause or a wh-question, from the children of its SBAR or SBARQ.

    A clause that modifies a noun and has no wh-phrase has a gap only if a subject or an object is missing.
    """
    clause = next((child for child in children if child.label in CLAUSES), None)
    has_filler = _is_wh(children[0])
    if not clause or not (has_filler or parent_label in NOUN_PHRASES):
        return None
    site, filled_at, is_missing = _gap_site(clause, is_adverbial=_is_adverbial(children[0]))
    if not (has_filler or is_missing):
        return None
    return Gap(children[0].start, range(clause.start, site), filled_at)


def _is_adverbial(filler: Phrase) -> bool:
    return filler.label in ("WHADVP", "WHPP", "WRB")


def _gap_site(clause: Phrase, is_adverbial: bool) -> tuple[int, int, bool]:
    """Returns the token before which a clause's gap lies, its governor, and whether a phrase is missing.

    It goes down through the verb phrases and their clauses, to the first missing subject of a finite verb or
    the first stranded preposition. Failing those, the gap follows the last verb. The gap of an adverbial
    filler stays in the first clause.
    """
    phrase = clause
    while True:
        verb_phrase = _child(phrase, {"VP"})
        if phrase.label in CLAUSES and verb_phrase and _lacks_subject(phrase, verb_phrase):
            return verb_phrase.start, verb_phrase.head, True
        for child in phrase.children:
            if child.label == "PP" and [node.label for node in child.children] in (["IN"], ["TO"]):
                return child.head + 1, child.head, True
        lower = verb_phrase or (None if is_adverbial else _complement_clause(phrase))
        if not lower:
            return phrase.head + 1, phrase.head, not _child(phrase, {"NP", "ADJP"})
        phrase = lower


def _lacks_subject(clause: Phrase, verb_phrase: Phrase) -> bool:
    """Returns whether a clause has a finite verb with no subject before it."""
    verb = verb_phrase
    while verb.children:
        verb = next(child for child in verb.children if child.head == verb.head)
    earlier = (child for child in clause.children if child.start < verb_phrase.start)
    return verb.label in FINITE_VERBS and not any(child.label in ("NP", "S", "SBAR") for child in earlier)


def _complement_clause(phrase: Phrase) -> Phrase | None:
    """Returns the clause that directly follows a phrase's first child, unless it has a filler of its own."""
    following = phrase.children[1] if len(phrase.children) > 1 else None
    if following and following.label == "SBAR" and following.children and not _is_wh(following.children[0]):
        return _child(following, CLAUSES)
    return following if following and following.label in CLAUSES else None
