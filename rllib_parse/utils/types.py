"""Names for the loosely typed mappings that pass between files, options and results."""

from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]  # The contents of a JSON or YAML file.
Settings: TypeAlias = dict[str, Any]  # Values of options by name, which may not have been validated yet.
Results: TypeAlias = dict[str, Any]  # Figures and tables by name, as commands return and print them.
