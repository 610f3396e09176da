"""Parsing environments for reinforcement learning.

Importing the package registers its Gymnasium ids. The public names, which `__init__.pyi` lists, load on first
use, so that the environments need neither torch nor Ray.
"""

import lazy_loader

from rllib_parse.compat.importer import keep_released_paths
from rllib_parse.core.version import VERSION
from rllib_parse.families import register_built_in

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

keep_released_paths()
register_built_in()
