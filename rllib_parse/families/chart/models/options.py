"""The options that shape a chart model."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.core.options import option

CUE_GROUPS = ("wanted", "lookahead", "known")
WITH_CUE_GROUPS = ("boundary", "hierarchy")
ON_BOUNDARIES = (*WITH_CUE_GROUPS, "messages")
READERS = ("reader", "deep-reader")


class ChartModelOptions(ModelOptions):
    shaping: ClassVar[tuple[str, ...]] = (*ModelOptions.shaping, "inputs", "peers", "count_words")

    encoder: str = option(
        "gru",
        "rnn, gru, lstm, birnn, bigru, bilstm, attention, boundary, messages, hierarchy, reader, "
        "deep-reader, or module:Class.",
    )
    inputs: Literal["cues", "paper"] = option("cues", "How edges and actions become vectors.")
    without_cues: tuple[Literal["wanted", "lookahead", "known"], ...] = option(
        (), "Boundary encoder: a group of cues to leave out: wanted, lookahead or known. Repeat for several."
    )
    rule_dropout: float = option(
        0.0, "Boundary encoder: the share of rules whose symbols are hidden while learning.", ge=0, lt=1
    )
    rule_noise: float = option(
        0.0, "Boundary encoder: the share of rules that get another's symbols while learning.", ge=0, lt=1
    )
    peers: bool = option(False, "Boundary encoder: let the licensed actions pass messages to each other.")
    count_words: bool = option(False, "Boundary encoder: tell it how many words it has read.")
    peek: float = option(
        0.0, "Readers: the share of states that see a word or two ahead while learning.", ge=0, lt=1
    )

    def idle_options(self) -> Iterator[tuple[str, str]]:
        yield from super().idle_options()
        if ":" not in self.encoder:
            users = {
                "dropout": (*ON_BOUNDARIES, *READERS),
                "peek": READERS,
                "without_cues": WITH_CUE_GROUPS,
                **dict.fromkeys(("rule_dropout", "rule_noise", "peers", "count_words"), ON_BOUNDARIES),
            }
            idle = [name for name, own in users.items() if self.encoder not in own]
            for name in [*idle, *["inputs", "vectors"] * (self.encoder in READERS)]:
                if name in type(self).model_fields:
                    yield name, f"with the encoder {self.encoder}"

    @property
    def uses_cues(self) -> bool | None:
        if self.encoder in ON_BOUNDARIES:
            return self.encoder != "messages" and set(self.without_cues) != set(CUE_GROUPS)
        has_cues = self.encoder in READERS or (self.inputs == "cues" and self.encoder != TABLE)
        return None if ":" in self.encoder else has_cues

    def describe(self, has_given_vectors: bool) -> str:
        vectors = "given" if has_given_vectors else "seeded stand-in"
        cues = "no cues" if self.uses_cues is False else "cues"
        inputs = f"the paper's inputs, {vectors} word vectors" if self.inputs == "paper" else cues
        return f"{self.encoder} ({self.hidden_size} units, {inputs})"


class VectorOptions(ChartModelOptions):
    vectors: str | None = option(None, "Word vectors for --inputs paper: a GloVe text file, or 'glove'.")

    @model_validator(mode="after")
    def _vectors_need_paper_inputs(self) -> Self:
        if self.vectors and self.inputs != "paper":
            raise ValueError("vectors are read only with inputs 'paper'")
        return self
