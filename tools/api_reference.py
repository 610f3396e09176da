"""Writes docs/api.md from the docstrings of the names that `rllib_parse` exports.

python tools/api_reference.py

Griffe reads the source and parses the docstrings, so neither torch nor Ray is imported. `TOPICS` orders the
page, and `INTERNAL_MEMBERS` keeps off it what only the package itself calls.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/api.md"
INTRODUCTION = """# Python API

Import each name from `rllib_parse` itself. [The code](code.md#terms) defines the terms. Square brackets give
an array's shape. Among the types, `StrPath` is a string or a path, and `Results`, `Settings` and `Json` are
dictionaries. A subclass lists only what it adds to its bases. A class that is marked "not exported" is here
because you get its instances, or set its options. For the defaults of options, see
[`train --help`](training.md#options-and-presets).

<!-- `python tools/api_reference.py` writes this page. Edit the docstrings, and then run it. -->"""

# The names under each heading, in order. A dotted path is a class that users meet, but that is not exported.
TOPICS = {
    "Training": "train presets sweep benchmark reproduce local_ray upgrade_checkpoint",
    "Evaluation": "evaluate checkpoints compare report write_result",
    "Trained agents": "load_policy nn.policy.Policy export parse Parses translate Interpreting",
    "Reading": "read TextReader view",
    "Studies": "garden_path contrasts reading_times natural_stories ucl held_out",
    "Tasks and grammars": "load_task stats read_trees Task Grammar task_from_text",
    "Packed environments": """
        make_packed PackedEnv Packed Rows core.protocol.Status core.protocol.Trajectory""",
    "Models": """
        Model Scores Encoder Encoding Term ChartEncoder GrammarEncoder Batch Memory Preparing RewardModel
        Appraisal""",
    "Algorithms": """
        DQN DQNConfig DQNOptions DQNLearner
        Tabular TabularConfig TabularLearner
        A2C A2CConfig A2COptions A2CLearner
        PPO PPOConfig PPOOptions PPOLearner
        DAgger DAggerConfig rllib.algorithms.lols.DAggerOptions rllib.algorithms.cost_losses.CostOptions
        LOLS LOLSConfig rllib.algorithms.lols.LOLSOptions SearchLearner
        Hindsight HindsightConfig rllib.algorithms.hindsight.HindsightOptions HindsightLearner
        Probing ProbingConfig
        Restarts RestartsConfig rllib.algorithms.restarts.RestartsOptions RestartsLearner""",
    "Writing an algorithm": """
        ArrayAlgorithm rllib.algorithm.ParsingAlgorithm ArrayConfig Budget LearningOptions ReturnOptions
        ArrayLearner rllib.experience.Steps rllib.experience.Fragment ArrayEnvRunner""",
    "RLlib's own algorithms": "module_spec CandidateModule StockRunnerAlgorithm KeepEpisodes",
    "The ModelV2 stack": """
        EncoderModelV2 RNNModelV2 GRUModelV2 LSTMModelV2 BiRNNModelV2 BiGRUModelV2 BiLSTMModelV2
        AttentionModelV2 CandidateModelV2 ModelV2PPO ModelV2PPOConfig ModelV2A2C ModelV2A2CConfig
        A2CTorchPolicy ModelV2DQN ModelV2DQNConfig""",
    "Writing a family": """
        check_family PlainFamily PlainEnv View Columns BaseTask Metrics Score percentage Family BasePackedEnv
        LabelledState ParseRequest BoxSpec""",
    "Declaring options": "option Options CorpusOptions SharedEpisodeOptions ModelOptions",
    "Errors": "InputError InputWarning",
}
OTHER_TOPIC = "Other names"  # For exported names that `TOPICS` lacks.

# By class, the members that users neither call nor override, or that another entry already describes.
INTERNAL_MEMBERS = {
    "A2CConfig": "round_at",
    "A2CLearner": "total_loss",
    "ArrayAlgorithm": """
        default_resource_request setup spaces join training_step iterate get_module begin_again
        get_checkpointable_components training_state""",
    "ArrayConfig": """
        names_user_model resolved learner_total episodes_at_once batch_steps round_length
        learns_from_batches_of_replay for_worker fewest_envs model_settings""",
    "ArrayEnvRunner": """
        sample_round sample_pickled_rounds snapshot resume get_metrics get_spaces get_state set_state""",
    "ArrayLearner": "build update begin_again numpy_weights",
    "BasePackedEnv": """
        variant reset reset_to_sentence restart_from copy_from step step_one trajectory replay reference_costs
        reward_inputs why_unfinished""",
    "BaseTask": "load_keywords sampled training_size count_trained_on checksums",
    "Budget": "progress",
    "CandidateModelV2": "forward value_function custom_loss metrics",
    "CandidateModule": "get_state compute_values compute_q_values forward_target",
    "Columns": "packed_state",
    "DAggerConfig": "effective_easy_share search_settings reference_share",
    "DQNConfig": "epsilon_at",
    "EncoderModelV2": "takes_packed_batches",
    "Family": "option_groups option_names track_named metrics_on",
    "Grammar": "of has_added_root rows tables",
    "LearningOptions": "default_values",
    "Memory": "to_arrays load_arrays forget",
    "Metrics": "is_higher_better score_names",
    "Model": "score_padded",
    "ModelOptions": "shaping",
    "ModelV2DQNConfig": "use_model",
    "Options": "warn_of_idle_options",
    "ParsingAlgorithm": "has_lost_a_learner name validating_at model_settings step",
    "PlainEnv": "packed",
    "Policy": "description has_given_vectors",
    "RestartsConfig": "phase",
    "RestartsLearner": "phase",
    "SearchLearner": "search_loss selected_loss",
    "Task": "problem word_limit",
}
# Overrides are left out, except these, whose docstrings give an algorithm's formula.
SHOWN_OVERRIDES = {"loss", "entropy_loss", "learn"}
UNINFORMATIVE_TYPES = {"None", "Any", "object"}
SECTION = griffe.DocstringSectionKind


@cache
def package() -> griffe.Module:
    return griffe.load("rllib_parse", search_paths=[ROOT], docstring_parser="google")


@cache
def exports() -> dict[str, griffe.Object]:
    """Returns the definition of each exported name."""
    stub = ast.parse((ROOT / "rllib_parse/__init__.pyi").read_text(encoding="utf-8"))
    names = [alias.name for node in stub.body if isinstance(node, ast.ImportFrom) for alias in node.names]
    return {name: package()[name].final_target for name in names}


@cache
def topics() -> dict[str, list[griffe.Object]]:
    """Returns the definitions under each heading. Every exported name is under one of them."""
    names_by_title = {title: names.split() for title, names in TOPICS.items()}
    if unplaced := exports().keys() - {name for names in names_by_title.values() for name in names}:
        names_by_title[OTHER_TOPIC] = sorted(unplaced)
    return {
        title: [package()[name] if "." in name else exports()[name] for name in names]
        for title, names in names_by_title.items()
    }


@cache
def entries() -> dict[str, griffe.Object]:
    """Returns all the definitions on the page, by name."""
    return {entry.name: entry for topic in topics().values() for entry in topic}


def has_entry(definition: griffe.Object) -> bool:
    return entries().get(definition.name) is definition


def sections(definition: griffe.Object, *kinds: SECTION) -> list[griffe.DocstringSection]:
    """Returns the sections of these kinds in a definition's docstring."""
    parsed = definition.docstring.parse("google", warnings=False) if definition.docstring else []
    return [section for section in parsed if section.kind in kinds]


def described(definition: griffe.Object, kind: SECTION) -> list[griffe.DocstringElement]:
    """Returns the items of a docstring's `Args`, `Attributes` or `Raises`."""
    return [element for section in sections(definition, kind) for element in section.value]


def is_named_tuple(definition: griffe.Object) -> bool:
    return definition.is_class and "NamedTuple" in map(str, definition.bases)


def parameters(definition: griffe.Function | griffe.Class) -> list[griffe.Parameter]:
    """Returns the parameters that a caller passes to a function, or to the constructor of a class."""
    if is_named_tuple(definition):
        fields = [member for member in definition.attributes.values() if "property" not in member.labels]
        return [griffe.Parameter(field.name, default=field.value) for field in fields]
    return [parameter for parameter in definition.parameters if parameter.name not in ("self", "cls")]


def is_override(cls: griffe.Class, name: str) -> bool:
    """Returns whether a base that has its own entry has a member of this name."""
    return any(name in base.all_members for base in cls.mro() if has_entry(base))


def shown_members(cls: griffe.Class) -> list[griffe.Object]:
    """Returns the documented methods and properties of a class, and of its bases that have no entry."""
    internal = INTERNAL_MEMBERS.get(cls.name, "").split()
    inherited = {name: member.final_target for name, member in cls.inherited_members.items()}
    return [
        member
        for name, member in (inherited | cls.members).items()
        if member.docstring and not name.startswith("_") and name not in internal
        if not is_override(cls, name) or (name in SHOWN_OVERRIDES and member.parent is cls)
    ]


def declared_options(cls: griffe.Class) -> dict[str, str]:
    """Returns the help text of each field that a class declares with `option`, and its docstring omits."""
    in_docstring = {attribute.name for attribute in described(cls, SECTION.attributes)}
    descriptions = {}
    for name, member in cls.members.items():
        call = member.value if member.is_attribute and name not in in_docstring else None
        if isinstance(call, griffe.ExprCall) and str(call.function) == "option":
            node = ast.parse(str(call), mode="eval").body
            descriptions[name] = ast.literal_eval(node.args[1])
            for keyword in node.keywords:
                if keyword.arg == "sets":
                    descriptions[name] += f" On the config it is `{keyword.value.value}`."
    return descriptions


def heading(entry: griffe.Object) -> str:
    """Returns an entry's heading. That of a class says so, which gives `View` and `view` an anchor each."""
    return f"class `{entry.name}`" if entry.is_class else f"`{entry.name}`"


def link(text: str, title: str) -> str:
    anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    return f"[{text}](#{anchor})"


def with_links(text: str, entry: griffe.Object) -> str:
    """Links the files that an entry's text names, and its first mention of each other class on the page."""
    linked = {entry.name}

    def link_class(match: re.Match[str]) -> str:
        name = match[1]
        if name in linked or name not in entries():
            return match[0]
        linked.add(name)
        return link(match[0], heading(entries()[name]))

    def link_file(match: re.Match[str]) -> str:
        path = match[0] if (ROOT / match[0]).exists() else f"rllib_parse/{match[0]}"
        return f"[{match[0]}](../{path})" if (ROOT / path).exists() else match[0]

    text = re.sub(r"(?<!RLlib's )`([A-Z]\w+)`", link_class, text)
    return re.sub(r"\b\w+/[\w/-]+\.(?:md|py)\b", link_file, text)


def signature(definition: griffe.Function | griffe.Class) -> str:
    """Returns the parameters in brackets, with their defaults and without their types."""
    parts: list[str] = []
    for parameter in parameters(definition):
        if parameter.kind is griffe.ParameterKind.var_positional:
            parts.append(f"*{parameter.name}")
        elif parameter.kind is griffe.ParameterKind.var_keyword:
            parts.append(f"**{parameter.name}")
        else:
            is_past_star = any(part.startswith("*") for part in parts)
            if parameter.kind is griffe.ParameterKind.keyword_only and not is_past_star:
                parts.append("*")
            has_default = parameter.default is not None
            parts.append(f"{parameter.name}={parameter.default}" if has_default else parameter.name)
    return f"({', '.join(parts)})"


def labelled(label: str, annotation: object, description: str) -> str:
    """Returns one line with a label, its type if that says anything, and its description."""
    type_name = str(annotation).strip("'")  # A forward reference is in quotes.
    type_note = "" if type_name in UNINFORMATIVE_TYPES else f" (`{type_name}`)"
    return f"{label}{type_note}: {' '.join(description.split())}"


def bullets(items: Iterable[tuple[str, object, str]]) -> str:
    """Returns a list with a line for each name, type and description."""
    return "\n".join(labelled(f"- `{name}`", annotation, text) for name, annotation, text in items)


def prose(definition: griffe.Object) -> Iterator[str]:
    """Yields the free text of a docstring, and its examples."""
    for section in sections(definition, SECTION.text, SECTION.admonition):
        yield section.value if section.kind is SECTION.text else f"```pycon\n{section.value.contents}\n```"


def call_paragraphs(definition: griffe.Object) -> Iterator[str]:
    """Yields what a docstring says of the arguments, the result and the errors of a call."""
    arguments = described(definition, SECTION.parameters)
    yield bullets((argument.name, argument.annotation, argument.description) for argument in arguments)
    for section in sections(definition, SECTION.returns, SECTION.yields):
        # Griffe takes each line of these sections for a separate value.
        description = " ".join(
            f"{part.name}: {part.description}" if part.name else part.description for part in section.value
        )
        if section.kind is SECTION.returns:
            yield labelled("**Returns**", definition.returns, description)
        else:
            yield labelled("**Yields**", definition.returns.slice, description)
    for error in described(definition, SECTION.raises):
        yield labelled(f"**Raises** `{error.annotation}`", None, error.description)


def base_names(cls: griffe.Class) -> list[str]:
    """Returns the bases that a reader can look up. A base of ours that has no entry gives way to its own."""
    names = []
    for base in cls.bases:
        path = base.canonical_path
        library, *_, name = path.split(".") if "." in path else ("builtins", path)
        if library == "rllib_parse":
            definition = package()[path.removeprefix("rllib_parse.")]
            names += [f"`{name}`"] if has_entry(definition) else base_names(definition)
        elif library == "ray":
            names.append(f"RLlib's `{name}`")
        elif name not in ("ABC", "Generic"):
            names.append(f"`{path.removeprefix('typing.')}`")
    return names


def attribute_items(entry: griffe.Object) -> Iterator[tuple[str, object, str]]:
    """Yields the name, type and description of each attribute, option and property."""
    attributes = {attribute.name: attribute for attribute in described(entry, SECTION.attributes)}
    for name, attribute in attributes.items():
        yield name, attribute.annotation, attribute.description
    if not entry.is_class:
        return
    for name, description in declared_options(entry).items():
        yield name, entry[name].annotation, description
    for member in shown_members(entry):
        if member.is_attribute and member.name not in attributes:
            yield member.name, member.annotation, " ".join(prose(member))


def entry_paragraphs(entry: griffe.Object) -> Iterator[str]:
    """Yields the paragraphs under an entry's heading. Some may be empty."""
    is_exported = entry.name in exports()
    if is_exported and (entry.is_function or "__init__" in entry.members or is_named_tuple(entry)):
        yield f"```python\n{entry.name}{signature(entry)}\n```"
    bases = base_names(entry) if entry.is_class else []
    notes = [f"Extends {', '.join(bases)}."] if bases else []
    yield " ".join(notes if is_exported else [*notes, "Not exported."])
    yield from prose(entry)
    yield from call_paragraphs(entry)
    if attributes := bullets(attribute_items(entry)):
        yield f"**Attributes**\n\n{attributes}"
    if entry.is_class:
        yield from method_paragraphs(entry)


def method_paragraphs(cls: griffe.Class) -> Iterator[str]:
    """Yields a heading and the text of each method. An override does not repeat its base's arguments."""
    for method in shown_members(cls):
        if not method.is_function:
            continue
        kind = "class method " if "classmethod" in method.labels else ""
        yield f"#### {kind}`{cls.name}.{method.name}{signature(method)}`"
        yield from prose(method)
        if not is_override(cls, method.name):
            yield from call_paragraphs(method)


def page() -> str:
    """Returns the text of the reference."""
    contents = ["| Topic | Names |", "|---|---|"]
    body = []
    for title, topic in topics().items():
        names = [link(f"`{entry.name}`", heading(entry)) for entry in topic]
        contents.append(f"| {link(title, title)} | {', '.join(names)} |")
        body.append(f"## {title}")
        for entry in topic:
            text = "\n\n".join(filter(None, entry_paragraphs(entry)))
            body += [f"### {heading(entry)}", with_links(text, entry)]
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
