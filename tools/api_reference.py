"""Writes docs/api.md from the docstrings of the names that `rllib_parse` exports.

python tools/api_reference.py
"""

import re
from pathlib import Path

import griffe
from griffe2md import render_object_docs

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/api.md"
INTRODUCTION = """# Python API

Import each name from `rllib_parse` itself. `python tools/api_reference.py` makes this page from the
docstrings, so edit those instead.
"""
# Each section's title, by the package in which its names are defined.
SECTIONS = {
    "runs": "Training, sweeps and results",
    "evaluation": "Evaluation",
    "reading": "Reading",
    "envs": "The built-in environments and their models",
    "nn": "Models",
    "rllib": "Algorithms and RLlib",
    "core": "Environments of your own",
    "data": "Data",
    "utils": "Errors",
}
STYLE = {
    "heading_level": 3,
    "summary": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_if_no_docstring": False,
    "inherited_members": False,
    "members_order": "source",
}


def exported_objects() -> list[griffe.Alias]:
    """Returns the exported names in alphabetical order, read from the source without importing it."""
    package = griffe.load("rllib_parse", search_paths=[ROOT], docstring_parser="google")
    stub = (ROOT / "rllib_parse/__init__.pyi").read_text(encoding="utf-8")
    imports = re.findall(r"from \.(\S+) import (\w+)", stub)
    return [package[f"{module}.{name}"] for module, name in sorted(imports, key=lambda pair: pair[1].lower())]


def page() -> str:
    """Returns the text of the reference."""
    parts, exports = [INTRODUCTION], exported_objects()
    for package, title in SECTIONS.items():
        parts.append(f"## {title}\n")
        parts += [
            render_object_docs(export, STYLE) for export in exports if export.path.split(".")[1] == package
        ]
    # griffe2md links every type to an anchor, though most types have no entry here.
    text = re.sub(r"\[([^\[\]]+)\]\(#[^)]*\)", r"\1", "\n".join(parts))
    return re.sub(r"\n{3,}", "\n\n", text).rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
