"""How a translator remembers what it was trained on, without keeping the text."""

import hashlib
from collections.abc import Iterable


def source_digest(words: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(words).lower().encode()).hexdigest()[:12]
