"""What a searcher's outputs call it, so that a published table can be repeated."""

import hashlib
from typing import TYPE_CHECKING, Any

from rllib_parse.utils.version import VERSION

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

# By the digest of their weights, so that no other reader can pass for one.
RELEASED = {"e43fadb93f2c": "standard-1"}


def version_of(policy: "Policy") -> str:
    """The package's version is part of it, since the search is code."""
    generative: Any = policy.task.grammar
    hashed = hashlib.sha256(generative.weights.encode())
    for _, weights in sorted(policy.model.state_dict().items()):
        hashed.update(weights.cpu().numpy().tobytes())
    digest = hashed.hexdigest()[:12]
    return f"{RELEASED.get(digest, f'searcher-{digest}')} (rllib-parse {VERSION})"
