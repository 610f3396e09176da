"""An open vocabulary: a word that the grammar lacks is read as its shape."""

from collections import Counter
from collections.abc import Sequence

from rllib_parse.corpora.shapes import ANY_SHAPE, RARE, shape_of
from rllib_parse.corpora.tree import Tree

OPEN_CLASS_SHARE = 0.01  # Of the words that were seen only once.

LIKELY_TAG_SHARE = 0.1  # Such a word gets the tags that take this share of its shape.


def open_lexicon(trees: Sequence[Tree]) -> tuple[set[str], set[tuple[str, str]]]:
    """The words to forget, and the (tag, word or shape) entries to add for unknown and rare words.

    Words that were seen once are the best guide to new ones, and forgetting them gives an agent shapes
    to train on. A tag is open if it takes enough of those words, or if there are none, of all words.
    """
    counts = Counter(word for tree in trees for word in tree.words())
    seen = {
        (node.label, node.children[0])
        for tree in trees
        for node in tree.subtrees()
        if len(node.children) == 1 and isinstance(node.children[0], str)
    }
    tag_of = {word: tag for tag, word in seen if counts[word] == 1}
    tags = Counter(tag_of.values()) or Counter(tag for tag, _ in seen)
    open_tags = {tag for tag, count in tags.items() if count >= OPEN_CLASS_SHARE * tags.total()}
    forgotten = {word for word, tag in tag_of.items() if tag in open_tags}
    by_shape: dict[str, Counter[str]] = {ANY_SHAPE: Counter(open_tags)}
    for word in forgotten:
        by_shape.setdefault(shape_of(word), Counter())[tag_of[word]] += 1
    entries = {(tag, shape) for shape, own in by_shape.items() for tag in own}
    for word in {word for tag, word in seen if tag in open_tags and 1 < counts[word] <= RARE}:
        own = by_shape.get(shape_of(word), Counter())
        entries |= {(tag, word) for tag, count in own.items() if count >= LIKELY_TAG_SHARE * own.total()}
    return forgotten, entries
