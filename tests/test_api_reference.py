"""docs/api.md is up to date, and the docstrings that it is made from are complete."""

import inspect
import re

import pytest

import rllib_parse
from tools import api_reference
from tools.api_reference import SECTION, described, sections


def described_names(definition, kind):
    return [element.name.lstrip("*") for element in described(definition, kind)]


def argument_names(definition):
    """Returns the names of the parameters, without those that only absorb what RLlib passes."""
    names = [parameter.name for parameter in api_reference.parameters(definition)]
    return [name for name in names if name.strip("_")]


def has_result(function):
    return str(function.returns) not in ("None", "Iterator[None]")


def exported(kind):
    return [definition for definition in api_reference.exports().values() if definition.kind.value == kind]


def test_the_page_is_what_the_tool_writes():
    is_up_to_date = api_reference.PAGE.read_text(encoding="utf-8") == api_reference.page()
    assert is_up_to_date, "run `python tools/api_reference.py`"


def test_every_exported_name_has_one_entry_and_a_docstring():
    headings = re.findall(r"(?m)^### (?:class )?`(\w+)`$", api_reference.page())
    assert len(headings) == len(set(headings)) and set(rllib_parse.__all__) <= set(headings)
    assert not [name for name, entry in api_reference.entries().items() if not entry.docstring]


def test_a_name_with_no_topic_still_appears(monkeypatch):
    monkeypatch.delitem(api_reference.TOPICS, "Errors")
    last_title, last_topic = api_reference.topics.__wrapped__().popitem()  # Without its cache.
    assert last_title == api_reference.OTHER_TOPIC
    assert {"InputError", "InputWarning"} <= {entry.name for entry in last_topic}


def test_the_members_that_are_left_out_exist():
    for class_name, names in api_reference.INTERNAL_MEMBERS.items():
        assert set(names.split()) <= api_reference.entries()[class_name].all_members.keys(), class_name


def test_each_signature_has_the_parameters_that_python_reports():
    def outline(function):
        parameters = inspect.signature(function).parameters.values()
        # Once a class has been made an actor, Ray has added this parameter to its methods.
        return [
            (parameter.name, parameter.kind) for parameter in parameters if parameter.name != "_ray_trace_ctx"
        ]

    signatures = re.findall(r"```python\n(\w+)\((.*)\)\n```", api_reference.page())
    assert len(signatures) > len(exported("function"))
    for name, parameters in signatures:
        assert outline(eval(f"lambda {parameters}: None")) == outline(getattr(rllib_parse, name)), name


def test_functions_document_their_arguments_and_their_results():
    faults = []
    for function in exported("function"):
        if described_names(function, SECTION.parameters) != argument_names(function):
            faults.append(f"{function.name}: Args")
        if has_result(function) != bool(sections(function, SECTION.returns, SECTION.yields)):
            faults.append(f"{function.name}: Returns")
    assert not faults, "\n".join(faults)


def test_classes_document_their_arguments():
    """Those of a named tuple, a dataclass or a group of options are its fields."""
    faults = []
    for cls in exported("class"):
        documented = {
            name
            for ancestor in (cls, *cls.mro())
            for kind in (SECTION.parameters, SECTION.attributes)
            for name in described_names(ancestor, kind)
        }
        documented |= {name for base in (cls, *cls.mro()) for name in api_reference.declared_options(base)}
        real_class = getattr(rllib_parse, cls.name)
        fields = [*getattr(real_class, "_fields", ()), *getattr(real_class, "model_fields", ())]
        arguments = argument_names(cls) if "__init__" in cls.members else []
        faults += [f"{cls.name}: {name}" for name in {*arguments, *fields} - documented]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("part", ["arguments", "result"])
def test_methods_on_the_page_document_their(part):
    """A short docstring may do so in its text: it names each argument, and begins with "Returns"."""
    classes = [entry for entry in api_reference.entries().values() if entry.is_class]
    methods = [member for cls in classes for member in api_reference.shown_members(cls) if member.is_function]
    assert len(methods) > 100
    faults = []
    for method in methods:
        text, names = method.docstring.value, argument_names(method)
        if part == "result":
            has_section = sections(method, SECTION.returns, SECTION.yields)
            is_complete = has_section or text.startswith(("Returns", "Yields")) or not has_result(method)
        elif in_section := described_names(method, SECTION.parameters):
            is_complete = in_section == names
        else:
            is_complete = all(re.search(rf"\b{name}\b", text) for name in names)
        if not is_complete:
            faults.append(method.path)
    assert not faults, "\n".join(faults)
