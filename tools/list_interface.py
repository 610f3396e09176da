"""Lists a release's public names with their parameters, for the test that later releases keep them.

python tools/list_interface.py RELEASE/rllib_parse > tests/compat/interface.txt
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path


def public_names(body: list[ast.stmt], prefix: str = "") -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.FunctionDef) and (node.name == "__init__" or node.name[0] != "_"):
            names = [one.arg for one in node.args.args + node.args.kwonlyargs]
            yield f"{prefix}{node.name}({','.join(name for name in names if name not in ('self', 'cls'))})"
        elif isinstance(node, ast.ClassDef) and node.name[0] != "_":
            yield node.name
            yield from public_names(node.body, f"{node.name}.")
        elif isinstance(node, ast.Assign | ast.AnnAssign) and not prefix:
            stored = [one for one in ast.walk(node) if isinstance(getattr(one, "ctx", None), ast.Store)]
            yield from (one.id for one in stored if isinstance(one, ast.Name) and one.id[0].isupper())


if __name__ == "__main__":
    package = Path(sys.argv[1])
    for path in sorted(package.rglob("*.py")):
        if path.stem != "__main__":
            module = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
                ".__init__"
            )
            print(module, *public_names(ast.parse(path.read_text()).body))
