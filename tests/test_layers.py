import ast
from pathlib import Path

import pytest

import rllib_parse

PACKAGE = Path(rllib_parse.__file__).parent
BELOW = {"corpora": set(), "parsing": {"corpora"}}
BELOW["envs"] = {"parsing", "corpora"}
BELOW["models"] = {"envs", "torch"} | BELOW["envs"]
BELOW["evaluation"] = {"models"} | BELOW["models"]
BELOW["analysis"] = {"evaluation"} | BELOW["evaluation"]
BELOW["training"] = {"evaluation", "ray"} | BELOW["evaluation"]
BELOW["cli"] = {"training", "analysis"} | BELOW["analysis"]


@pytest.mark.parametrize("room", BELOW)
def test_imports_run_one_way(room):
    imported = set()
    for path in (PACKAGE / room).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', 'rllib_parse')}.{alias.name}" for alias in node.names]
                imported |= {name.removeprefix("rllib_parse.").split(".")[0] for name in names}
    assert room in imported
    assert imported & {*BELOW, "ray", "torch"} <= BELOW[room] | {room}


def test_the_environments_and_the_help_need_neither_torch_nor_ray(fresh_python):
    code = """
import sys, gymnasium, rllib_parse.cli
env = gymnasium.make("rllib_parse/Height4-v0")
env.reset()
env.step(0)
print(sorted({"torch", "ray", "nltk"} & set(sys.modules)))
"""
    assert fresh_python(code) == "[]\n"
