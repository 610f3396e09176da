"""The version string that a searcher's outputs record, so that a published table can be reproduced."""

import hashlib
from typing import TYPE_CHECKING, cast

from rllib_parse.utils.version import VERSION

if TYPE_CHECKING:
    from rllib_parse.envs.agenda.generator import GenerativeModel
    from rllib_parse.nn.policy import Policy

# The released readers' names, by the digest of their weights, so that no other reader can pass for one.
RELEASED = {"e43fadb93f2c": "standard-1"}


def searcher_version(policy: "Policy") -> str:
    """Returns a name for a searcher's weights, and the package's version, which fixes the search's code."""
    model = cast("GenerativeModel", policy.task.grammar)
    hasher = hashlib.sha256(model.weights.encode())
    for _, weights in sorted(policy.model.state_dict().items()):
        hasher.update(weights.cpu().numpy().tobytes())
    digest = hasher.hexdigest()[:12]
    name = RELEASED.get(digest, f"searcher-{digest}")
    return f"{name} (rllib-parse {VERSION})"
