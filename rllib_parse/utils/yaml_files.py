"""Reads and writes YAML 1.2, with errors that name the file and the line."""

import io
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json


class _Constructor(SafeConstructor):
    """Reads dates as plain strings: no option is a date, but a folder may be named like one."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _reader() -> YAML:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    return reader


def yaml_text(values: Mapping[str, object]) -> str:
    """Returns the mapping as YAML, with its keys in order."""
    text = io.StringIO()
    YAML().dump(dict(values), text)
    return text.getvalue()


def parse_yaml(text: str, name: str) -> Json:
    """Returns the mapping in a YAML document. Raises `InputError`, naming the file `name`, if it has none."""
    try:
        values = _reader().load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or error
        line = f", line {mark.line + 1}" if mark else ""
        hint = ""
        if "\u00a0" in text:
            hint = ". It has a non-breaking space, which YAML does not take for a space"
        raise InputError(f"{name}{line}: not valid YAML: {' '.join(str(cause).split())}{hint}") from None
    if not isinstance(values, dict):
        contents = "nothing" if values is None else f"a {type(values).__name__}"
        raise InputError(f"{name}: expected lines of `key: value`, but found {contents}")
    return values


@contextmanager
def placed(text: str, name: str, overridden: Container[str] = ()) -> Iterator[None]:
    """Prefixes an `InputError` about the options in `text` with the file's `name` and the option's line.

    An error about one of the `overridden` options is left alone, since its value did not come from the file.
    """
    try:
        yield
    except InputError as error:
        blamed = re.findall(r"(?:option|for) '(\w+)'", str(error))
        if blamed and blamed[0] in overridden:
            raise
        keys = [key for key, _ in getattr(_reader().compose(text), "value", []) if key.value in blamed]
        line = f", line {keys[0].start_mark.line + 1}" if keys else ""
        raise InputError(f"{name}{line}: {error}") from None
