"""Parsing environments for reinforcement learning.

Importing the package registers its Gymnasium ids. Everything else loads on first use, so that the
environments need neither torch nor Ray.
"""

import importlib
from typing import Any

from rllib_parse.envs.registry import make_packed, register_ids
from rllib_parse.errors import InputError, InputWarning

__version__ = "0.1.0"

_HOMES = {
    "Grammar": "parsing.grammar",
    "Task": "envs.task",
    "load_task": "envs.base_task",
    "stats": "evaluation.stats",
    "parse": "evaluation.sentences",
    "load_policy": "models.policy",
    "evaluate": "training.saved",
    "export": "models.export",
    "train": "training.run",
    "sweep": "training.sweep",
    "reproduce": "training.reproduce",
    "report": "analysis.report",
    "read": "analysis.reading",
    "view": "analysis.viewer",
    "garden_path": "analysis.garden_path",
    "natural_stories": "analysis.natural_stories",
    "held_out": "analysis.held_out",
    "local_ray": "training.cluster",
    "module_spec": "training.module",
}
__all__ = ["InputError", "InputWarning", "make_packed", *_HOMES]

register_ids()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
