"""The options of the latent environment: its task, its episodes and its model."""

from typing import ClassVar, Literal

from pydantic import field_validator

from rllib_parse.core.common_options import ModelOptions, SharedEpisodeOptions
from rllib_parse.core.options import Options, option
from rllib_parse.core.splits import CorpusOptions

Trees = Literal[
    "latent",
    "semi-supervised",
    "supervised",
    "left-to-right",
    "right-to-left",
    "bidirectional",
    "balanced",
    "random",
    "bag-of-words",
]
SUPERVISED_TREES = ("supervised", "semi-supervised")  # The modes in which the parser imitates gold trees.
LEARNED_TREES = ("latent", *SUPERVISED_TREES)  # The modes in which the parser has weights.


class LatentTaskOptions(CorpusOptions):
    """Which labelled texts are read, and how."""

    follows: ClassVar = {"trees_from": "corpus"}

    classes: int = option(
        2,
        "For sst: 2, without the neutral sentences, or 5.",
        idle=lambda options: "sst" not in options.corpus and "without --corpus sst",
    )
    label_column: str = option("label", "For a table: the column of labels.")
    text_column: tuple[str, ...] = option(
        (), "For a table: the column of texts. Repeat for a pair.", max_length=2
    )
    tokenise: bool = option(True, "For a table: split off punctuation and clitics, and not only at spaces.")
    trees_from: str | None = option(None, "Give each text the tree that this run's parser finds for it.")

    @field_validator("classes")
    @classmethod
    def _two_or_five(cls, value: int) -> int:
        if value not in (2, 5):
            raise ValueError("give 2 or 5")
        return value

    @field_validator("text_column", mode="before")
    @classmethod
    def _name_as_tuple(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value

    @field_validator("trees_from", mode="before")
    @classmethod
    def _run_as_text(cls, value: object) -> object:
        return value and str(value)


class LatentOptions(SharedEpisodeOptions):
    """The rules of a latent-tree episode."""

    max_sentence: int = option(4000, "Refuse a text, or a pair, with more words.", ge=1, le=4095)


class LatentModelOptions(ModelOptions):
    """The parser and the classifier."""

    encoder: str = option(
        "mlp", "The parser: mlp over word vectors, linear for few words, or module:Class.", shapes=True
    )
    hidden_size: int = option(
        100, "The units of the composer and of a word's vector.", shapes=True, ge=1, le=8192
    )
    trees: Trees = option("latent", "Where the trees come from.", shapes=True)
    imitation_updates: int = option(
        200,
        "Semi-supervised: the first updates, in which it imitates.",
        idle=lambda options: options.trees != "semi-supervised" and f"with --trees {options.trees}",
        ge=0,
    )

    @field_validator("trees", mode="before")
    @classmethod
    def _with_hyphens(cls, value: object) -> object:
        return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value

    def describe(self, has_given_vectors: bool) -> str:
        parser = f", {self.encoder} parser" if self.trees in LEARNED_TREES else ""
        return f"{self.trees} ({self.hidden_size} units{parser})"


class LatentVectorOptions(Options):
    """The pretrained word vectors."""

    vectors: str | None = option(None, "Word vectors: a GloVe text file, or 'glove'.")
