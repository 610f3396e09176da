"""Pretrained models from `transformers`."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from rllib_parse.utils.errors import InputError


def pretrained(name: str, auto_class: str, role: str) -> tuple[Any, Any]:
    """A transformers tokeniser and model, from a folder or the hub. No code that comes with them is run."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    place = str(Path(name).expanduser()) if name.startswith("~") else name

    def load(is_local: bool) -> tuple[Any, Any]:
        rules = {"trust_remote_code": False, "local_files_only": is_local}
        model = getattr(transformers, auto_class).from_pretrained(place, **rules)
        return transformers.AutoTokenizer.from_pretrained(place, **rules), model.float().eval()

    # With no network, asking the hub about a model that is here takes minutes of retries.
    with suppress(OSError, ValueError):
        return load(is_local=True)
    try:
        return load(is_local=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the {role} {name!r}: {cause}") from error


def pretrained_digest(tokenizer: Any, model: Any) -> str:
    """For caches, since a model can change under its name."""
    settings = [sorted(tokenizer.get_vocab().items()), model.config, model.generation_config]
    digest = hashlib.sha256(repr(settings).encode())
    for weights in model.parameters():
        digest.update(weights.detach().contiguous().numpy().data)
    return digest.hexdigest()
