"""The pseudo-projective transform (Nivre and Nilsson, 2005), which lets the parser make crossing arcs.

*Lifting* moves the dependent of each crossing arc up to an ancestor of its head, and adds the relation of
that head to its label. *Lowering* follows those marks back down in the parser's output.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rllib_parse.envs.dependency.conllu import DependencyTree

MARK = " lifted from "  # It stands between a word's label and the relation of its true head.
Dependents = Mapping[int, list[int]]  # By the number of their head.


def relation_of(label: str) -> str:
    """Returns a label's universal relation: `nmod` for `nmod:poss`, with or without a mark."""
    return unmarked(label).partition(":")[0]


def unmarked(label: str) -> str:
    """Returns a label as it was before lifting."""
    return label.partition(MARK)[0]


def lifted(tree: DependencyTree) -> DependencyTree:
    """Returns a projective tree, in which each word is lifted no further than it must be."""
    if tree.is_projective():
        return tree
    heads = list(tree.heads)
    # By word, the heads of the phrases that it must attach, or else pass up to its own head.
    waiting = defaultdict[int, list[int]](list)
    spans: dict[int, tuple[int, int]] = {}  # The first and last word of each finished phrase.
    for word in reversed([word for level in _levels(_dependents(tree.heads), 0) for word in level]):
        first = last = word
        # Going outwards from the word, a phrase can be attached only if it touches what is attached so far.
        for dependent in sorted(waiting[word], key=lambda dependent: abs(dependent - word)):
            if spans[dependent][1] == first - 1:
                first = spans[dependent][0]
            elif spans[dependent][0] == last + 1:
                last = spans[dependent][1]
            else:
                heads[dependent - 1] = tree.heads[word - 1]
                waiting[tree.heads[word - 1]].append(dependent)
        spans[word] = first, last
        waiting[tree.heads[word - 1]].append(word)
    labels = (
        label if head == true_head else label + MARK + relation_of(tree.labels[true_head - 1])
        for label, head, true_head in zip(tree.labels, heads, tree.heads, strict=True)
    )
    return tree._replace(heads=tuple(heads), labels=tuple(labels))


def lowered(tree: DependencyTree) -> DependencyTree:
    """Returns a tree with no marks, in which each marked word depends on a word with the marked relation.

    That word is the highest one under the present head, and of those the nearest. If there is none, the
    marked word stays where it is.
    """
    if not any(MARK in label for label in tree.labels):
        return tree
    heads = list(tree.heads)
    dependents = _dependents(heads)
    for word in [word for level in _levels(dependents, 0) for word in level]:
        wanted = tree.labels[word - 1].partition(MARK)[2]
        if not wanted:
            continue
        dependents[heads[word - 1]].remove(word)  # So that it cannot come to depend on its own descendant.
        for level in _levels(dependents, heads[word - 1]):
            if matches := [other for other in level if relation_of(tree.labels[other - 1]) == wanted]:
                heads[word - 1] = min(matches, key=lambda other: abs(other - word))
                break
        dependents[heads[word - 1]].append(word)
    return tree._replace(heads=tuple(heads), labels=tuple(map(unmarked, tree.labels)))


def _dependents(heads: Sequence[int]) -> Dependents:
    dependents = defaultdict(list)
    for word, head in enumerate(heads, 1):
        dependents[head].append(word)
    return dependents


def _levels(dependents: Dependents, head: int) -> Iterator[list[int]]:
    """Yields a word's dependents, then all of theirs, and so on."""
    level = dependents[head]
    while level:
        yield level
        level = [dependent for word in level for dependent in dependents[word]]
