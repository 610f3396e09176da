"""Loads pretrained models with `transformers`, which is imported only when one is needed."""

import copy
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from rllib_parse.utils.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

LAYER_FRACTION = 7 / 12  # The share of the blocks that are run. Syntax is clearest a little past the middle.


def pretrained(name: str, auto_class: str, role: str) -> tuple[Any, Any]:
    """Returns a tokeniser and its model, in float32 and evaluation mode. No code that they ship is run.

    Args:
        name: A folder, or a name on the Hugging Face hub.
        auto_class: The class of `transformers` that loads the model, such as "AutoModelForCausalLM".
        role: What the model is for, as an error message should call it.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    location = str(Path(name).expanduser()) if name.startswith("~") else name

    def load(local_only: bool) -> tuple[object, object]:
        keywords = {"trust_remote_code": False, "local_files_only": local_only}
        model = getattr(transformers, auto_class).from_pretrained(location, **keywords)
        return transformers.AutoTokenizer.from_pretrained(location, **keywords), model.float().eval()

    # Local files are tried first. Offline, asking the hub about a cached model takes minutes of retries.
    with suppress(OSError, ValueError):
        return load(local_only=True)
    try:
        return load(local_only=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the {role} {name!r}: {cause}") from error


def pretrained_digest(tokenizer: "PreTrainedTokenizerBase", model: "PreTrainedModel") -> str:
    """Returns a hash of the vocabulary, configuration and weights.

    Caches use it as their key, since a model can change and keep its name.
    """
    settings = [
        sorted(tokenizer.get_vocab().items()),
        model.config,
        getattr(model, "generation_config", None),
    ]
    digest = hashlib.sha256(repr(settings).encode())
    for weights in model.parameters():
        digest.update(weights.detach().contiguous().numpy().data)
    return digest.hexdigest()


def lower_layers(module: nn.Module, block_count: int) -> nn.Module:
    """Returns a copy of a module that shares its weights, and runs only its lower transformer blocks.

    Architectures nest their list of blocks differently, so it is recognised by its length.
    """
    if isinstance(module, nn.ModuleList):
        return module[: round(LAYER_FRACTION * block_count)] if len(module) == block_count else module
    truncated = copy.copy(module)
    truncated._modules = {
        name: None if child is None else lower_layers(child, block_count)
        for name, child in module._modules.items()
    }
    return truncated
