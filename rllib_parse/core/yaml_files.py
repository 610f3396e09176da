"""Reading YAML, with errors that give the line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from rllib_parse.core.errors import InputError


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number, as YAML 1.2 does, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str, name: str) -> dict[str, Any]:
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ". It has a non-breaking space, which YAML does not take for a space" * ("\u00a0" in text)
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{name}: not valid YAML: {error}") from None
    if not isinstance(values, dict):
        found = "nothing" if values is None else f"a {type(values).__name__}"
        raise InputError(f"{name}: expected lines of `key: value`, but found {found}")
    return values


@contextmanager
def placed(text: str, name: str) -> Iterator[None]:
    """Adds the file, and the line of the key that it blames, to an error about the options in `text`."""
    try:
        yield
    except InputError as error:
        keys = [key for key, _ in getattr(yaml.compose(text, _Loader), "value", [])]
        blamed = [key for key in keys if re.search(f"(option|for) {re.escape(repr(key.value))}", str(error))]
        line = f", line {blamed[0].start_mark.line + 1}" if blamed else ""
        raise InputError(f"{name}{line}: {error}") from None
