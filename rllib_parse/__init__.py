"""Parsing environments for reinforcement learning.

Importing the package registers its Gymnasium ids. The public names, which `__init__.pyi` lists, load on first
use, so that the environments need neither torch nor Ray.
"""

import lazy_loader

from rllib_parse.envs import register_built_in
from rllib_parse.utils.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_built_in()
