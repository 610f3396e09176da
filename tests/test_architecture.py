"""The rules of docs/code.md."""

import ast
import graphlib
import re
from collections import defaultdict
from importlib import import_module
from itertools import accumulate, chain, filterfalse
from pathlib import Path

import pytest

import rllib_parse
from rllib_parse.utils.cache import imported_files

PACKAGE = Path(rllib_parse.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
SHARED = ["utils", "migrations", "core", "data", "nn", "evaluation"]  # Each may import those before it.
MAY_IMPORT = {
    **{folder: set(SHARED[:index]) for index, folder in enumerate(SHARED)},
    **{folder: set(SHARED) for folder in ("rllib", "envs")},
    "runs": {*SHARED, "rllib"},
    "reading": {*SHARED, "envs"},
    "cli": {*SHARED, "rllib", "runs"},
}
NAME_FAMILIES = {"envs", "reading", "migrations"}
FAMILIES = [path.parent.name for path in PACKAGE.glob("envs/*/__init__.py")]
TREES = {module: ast.parse(path.read_text()) for module, path in FILES.items()}


def imports_in(statements):
    """Yields every import, those inside functions too."""
    for node in chain.from_iterable(map(ast.walk, statements)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "caches are named after absolute imports only"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole.removeprefix("rllib_parse.") in FILES else node.module


def our_imports_in(statements):
    names = imports_in(statements)
    return {name.removeprefix("rllib_parse.") for name in names if name.startswith("rllib_parse.")}


def is_for_type_checkers(statement):
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"


OURS = {module: our_imports_in(tree.body) for module, tree in TREES.items()}
OURS_AT_RUN_TIME = {
    module: our_imports_in(filterfalse(is_for_type_checkers, tree.body)) for module, tree in TREES.items()
}


def modules_in(folder):
    return [module for module in FILES if f"{module}.".startswith(f"{folder}.")]


def test_the_rules_cover_every_folder():
    assert {module.partition(".")[0] for module in FILES} == {*MAY_IMPORT, "__init__", "__main__"}
    assert len(FAMILIES) == 5


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_one_way(folder):
    imported = {name.partition(".")[0] for module in modules_in(folder) for name in OURS[module]}
    assert imported and imported <= MAY_IMPORT[folder] | {folder}


def test_no_files_and_no_folders_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(OURS_AT_RUN_TIME).prepare()

    def folders(module):
        return list(accumulate(FILES[module].relative_to(PACKAGE).parts[:-1], "{}/{}".format)) or [module]

    # An import links the two folders at which its ends part. A folder's own files count as one more.
    between = defaultdict(set)
    for module, names in OURS.items():
        for name in names:
            paths = [[*path, f"{path[-1]}/."] for path in (folders(module), folders(name))]
            if parted := next((pair for pair in zip(*paths, strict=False) if pair[0] != pair[1]), None):
                between[parted[0]].add(parted[1])
    assert "envs/chart/kernels" in between["envs/chart/."]
    graphlib.TopologicalSorter(between).prepare()


@pytest.mark.parametrize("family", FAMILIES)
def test_no_other_family_imports_it_and_nothing_shared_names_it(family):
    members = modules_in(f"envs.{family}")
    users = {module for module, names in OURS.items() if not names.isdisjoint(members)}
    assert users - {*members, *modules_in("reading")} <= {"envs"}
    for module in chain.from_iterable(map(modules_in, MAY_IMPORT.keys() - NAME_FAMILIES)):
        words = [
            getattr(node, "id", None) or getattr(node, "value", None) for node in ast.walk(TREES[module])
        ]
        assert not [word for word in words if re.fullmatch(rf"(?i){family}\w*", str(word))], module


def test_ray_and_torch_stay_in_their_folders():
    def users_of(library):
        return {
            module
            for module, tree in TREES.items()
            for name in imports_in(filterfalse(is_for_type_checkers, tree.body))
            if name.partition(".")[0] == library
        }

    assert {module.partition(".")[0] for module in users_of("torch")} == {
        *("nn", "evaluation", "envs", "rllib", "runs")
    }
    # Elsewhere, Ray is imported only to run a user's own RLlib model.
    assert {module for module in users_of("ray") if not module.startswith(("rllib.", "runs."))} == {
        *("nn.modelv2", "nn.rllib_config", "nn.rllib_models", "nn.stock_checkpoints", "utils.ray_internals")
    }


def test_validators_have_distinct_names():
    """Groups of options are combined by inheritance, in which a validator hides any other of its name."""
    names = [
        node.name
        for tree in TREES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and "validator" in "".join(map(ast.unparse, node.decorator_list))
    ]
    assert len(names) == len(set(names)) > 10


def test_no_compiled_kernel_takes_more_than_six_positional_arguments():
    argument_counts = {
        f"{module}.{node.name}": len(node.args.args)
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and "jit" in "".join(map(ast.unparse, node.decorator_list))
    }
    assert len(argument_counts) > 100
    assert not [name for name, count in argument_counts.items() if count > 6]


def test_a_cache_is_named_after_all_that_its_code_imports():
    start = "envs.chart.kernels.packing"
    reached = {start}
    while more := set().union(*(OURS[module] for module in reached)) - reached:
        reached |= more
    assert {"utils.compiled", "envs.chart.kernels.anchoring"} < reached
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
