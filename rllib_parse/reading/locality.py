"""The integration and storage costs of Gibson's (2000) dependency locality theory, from a finished tree."""

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.reading.readers.heads import (
    ADJECTIVES,
    FINITE_VERBS,
    KNOWN_TAGS,
    NOUNS,
    DependencyParse,
    dependency_parse,
)

LOCALITY_COSTS = ("integration_cost", "storage_cost")
COMPOUND_TAGS = NOUNS | ADJECTIVES | {"HYPH"}  # What may stand between a noun and the noun that it modifies.


def locality_costs(tree: Tree) -> np.ndarray | None:
    """Returns each token's `LOCALITY_COSTS`, [tokens, 2], or None if the head rules know none of its tags."""
    parse = dependency_parse(tree)
    if KNOWN_TAGS.isdisjoint(parse.tags):
        return None
    return np.column_stack([integration_costs(parse), storage_costs(parse)])


def integration_costs(parse: DependencyParse) -> np.ndarray:
    """Returns each token's cost: 1 if it is a new referent, and the referents that its links back cross.

    A phrase that follows its governor is predicted from its first token, so its link ends there.
    """
    costs = _referents(parse)
    referents_before = [0, *costs.cumsum().tolist()]
    for governor, dependent, _ in parse.dependencies:
        if dependent.head < governor:
            costs[governor] += referents_before[governor] - referents_before[dependent.head + 1]
        else:
            costs[dependent.head] += referents_before[dependent.start] - referents_before[governor + 1]
    for _, crossed, filled_at in parse.gaps:
        costs[filled_at] += referents_before[crossed.stop] - referents_before[crossed.start]
    return costs


def storage_costs(parse: DependencyParse) -> np.ndarray:
    """Returns the number of heads and gaps that are still needed after each token.

    A head is needed from the start of its phrase, or from its governor if it is a complement.
    """
    costs = np.zeros(len(parse.tags), int)
    if parse.root:
        costs[parse.root.start : parse.root.head] += 1
    for governor, dependent, is_complement in parse.dependencies:
        costs[governor if is_complement else dependent.start : dependent.head] += 1
    for gap in parse.gaps:
        costs[gap.opened_at : gap.filled_at] += 1
    return costs


def _referents(parse: DependencyParse) -> np.ndarray:
    """Returns 1 for each finite verb and each noun, except a noun that modifies another in a compound."""
    tags = parse.tags
    referents = np.array([tag in NOUNS or tag in FINITE_VERBS for tag in tags], int)
    for governor, dependent, _ in parse.dependencies:
        if dependent.head < governor and COMPOUND_TAGS.issuperset(tags[dependent.head : governor + 1]):
            referents[dependent.head] = 0
    return referents
