"""The rules of docs/extending.md."""

import ast
import graphlib
import re
from collections import defaultdict
from importlib import import_module
from itertools import accumulate, chain
from pathlib import Path

import pytest

import rllib_parse
from rllib_parse.utils.cache import imported_files

PACKAGE = Path(rllib_parse.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
SHARED = [
    "utils",
    "migrations",
    "core",
    "corpora",
    "models",
    "evaluation",
]  # Each may import those before it.
MAY_IMPORT = {
    **{folder: set(SHARED[:place]) for place, folder in enumerate(SHARED)},
    **{folder: set(SHARED) for folder in ("training", "families")},
    "experiments": {*SHARED, "training"},
    "reading": {*SHARED, "families"},
    "cli": {*SHARED, "training", "experiments"},
}
NAME_FAMILIES = {"families", "reading", "migrations"}


def imports_of(path):
    """Every import, those inside functions and for type checkers too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: caches are named after absolute imports only"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole.removeprefix("rllib_parse.") in FILES else node.module


OURS = {
    module: {
        name.removeprefix("rllib_parse.") for name in imports_of(path) if name.startswith("rllib_parse.")
    }
    for module, path in FILES.items()
}


def modules_in(folder):
    return [module for module in FILES if f"{module}.".startswith(f"{folder}.")]


def test_the_rules_cover_every_room_and_every_family_has_the_same_main_files():
    assert {module.partition(".")[0] for module in FILES} == {*MAY_IMPORT, "__init__", "__main__"}
    for family in PACKAGE.glob("families/*/__init__.py"):
        names = {path.stem for path in family.parent.iterdir()}
        assert names >= {"family", "options", "task", "packed", "environment", "presets"}
        assert names & {"model", "models"}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    imported = {name.partition(".")[0] for module in modules_in(folder) for name in OURS[module]}
    assert imported and imported <= MAY_IMPORT[folder] | {folder}


def test_no_files_and_no_folders_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(OURS).prepare()

    def folders(module):
        return list(accumulate(FILES[module].relative_to(PACKAGE).parts[:-1], "{}/{}".format)) or [module]

    # An import links the two folders at which its ends part. A folder's own files count as one more.
    between = defaultdict(set)
    for module, names in OURS.items():
        for name in names:
            ends = zip(*([*own, f"{own[-1]}/."] for own in (folders(module), folders(name))), strict=False)
            if parted := next(((one, other) for one, other in ends if one != other), None):
                between[parted[0]].add(parted[1])
    assert "families/chart/kernels" in between["families/chart/."]
    graphlib.TopologicalSorter(between).prepare()


@pytest.mark.parametrize("family", [path.parent.name for path in PACKAGE.glob("families/*/__init__.py")])
def test_no_other_family_imports_it_and_nothing_shared_names_it(family):
    own = modules_in(f"families.{family}")
    users = {module for module, names in OURS.items() if not names.isdisjoint(own)}
    assert users - {*own, *modules_in("reading")} <= {"families"}
    for module in (one for folder in MAY_IMPORT.keys() - NAME_FAMILIES for one in modules_in(folder)):
        nodes = ast.walk(ast.parse(FILES[module].read_text()))
        words = [getattr(node, "id", None) or getattr(node, "value", None) for node in nodes]
        assert not [
            one for one in words if isinstance(one, str) and re.fullmatch(rf"(?i){family}\w*", one)
        ], module


def test_ray_and_torch_stay_in_their_folders():
    for library, folders in (
        ("ray", {"training", "models", "utils"}),
        ("torch", {"models", "evaluation", "families", "training"}),
    ):
        users = {
            module
            for module, path in FILES.items()
            if library in {one.split(".")[0] for one in imports_of(path)}
        }
        assert {module.partition(".")[0] for module in users} == folders
        if library == "ray":  # Outside training, only what meets a user's own RLlib model has it.
            assert {module for module in users if not module.startswith("training.")} == {
                *("models.encoder_modelv2", "models.rllib_config", "models.rllib_models"),
                *("models.stock_checkpoints", "utils.ray_internals"),
            }


def test_a_cache_is_named_after_all_that_its_code_imports():
    start = "families.chart.kernels.packing"
    reached = {start}
    while more := set().union(*(OURS[module] for module in reached)) - reached:
        reached |= more
    assert {"utils.compiled", "families.chart.kernels.anchoring"} < reached
    assert imported_files(FILES[start]) == {FILES[module] for module in reached}


def test_every_public_name_is_a_real_import_that_an_editor_can_follow():
    stub = [
        node
        for node in ast.parse((PACKAGE / "__init__.pyi").read_text()).body
        if isinstance(node, ast.ImportFrom)
    ]
    homes = {alias.name: f"rllib_parse.{node.module}" for node in stub for alias in node.names}
    assert homes.keys() == set(rllib_parse.__all__)
    assert all(
        getattr(rllib_parse, name) is getattr(import_module(home), name) for name, home in homes.items()
    )


def test_whatever_pickles_name_at_the_root_is_exported_there():
    marked = [re.findall(r"@public\n(?:@.*\n)*\w+ (\w+)", path.read_text()) for path in FILES.values()]
    assert {"PPO", "task_from_text"} <= set(chain(*marked)) <= set(rllib_parse.__all__)


def test_the_environments_and_the_help_need_neither_torch_nor_ray(fresh_python):
    code = """
import contextlib, io, sys, gymnasium, rllib_parse.cli
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    rllib_parse.cli.main(["train", "--help"])
print("numba" in sys.modules)
env = gymnasium.make("rllib_parse/Height4-v0")
env.reset()
env.step(0)
print(sorted({"torch", "ray", "nltk"} & set(sys.modules)))
"""
    assert fresh_python(code) == "False\n[]\n"
