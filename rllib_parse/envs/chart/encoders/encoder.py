"""The base classes of chart encoders.

Subclass `ChartEncoder` to summarise a chart's edges, or `GrammarEncoder` to encode the candidates too.
"""

from typing import Literal

from pydantic import model_validator
from torch import Tensor

from rllib_parse.core.options import inherited, option
from rllib_parse.envs.chart.encoders.inputs import CueInputs, PaperInputs
from rllib_parse.envs.chart.encoders.options import ChartModelOptions
from rllib_parse.envs.chart.encoders.relation_inputs import RelationInputs
from rllib_parse.envs.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.nn.interface import Batch, Encoder, Encoding, Memory, Reads
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Settings

INPUTS: dict[str, type[CueInputs | PaperInputs | RelationInputs]] = {
    "cues": CueInputs,
    "paper": PaperInputs,
    "relations": RelationInputs,
}


class EdgeOptions(ChartModelOptions):
    """The options of a `ChartEncoder`."""

    inputs: Literal["cues", "paper", "relations"] = option(
        "cues", "How edges and actions become vectors. Generated grammars take only relations.", shapes=True
    )
    # The built-in edge encoders have no dropout. A user's encoder, named as module:Class, may use it.
    dropout: float = inherited(
        ChartModelOptions,
        "dropout",
        lambda options: ":" not in options.encoder and f"with the encoder {options.encoder}",
    )

    @model_validator(mode="before")
    @classmethod
    def _inputs_for_generated_grammars(cls, values: Settings) -> Settings:
        return {"inputs": "relations"} | values if values.get("tier") else values

    @property
    def has_cues(self) -> bool:
        return self.inputs == "cues"

    def describe(self, has_given_vectors: bool) -> str:
        if self.inputs != "paper":
            return super().describe(has_given_vectors)
        vectors = "given" if has_given_vectors else "seeded stand-in"
        return f"{self.encoder} ({self.hidden_size} units, the paper's inputs, {vectors} word vectors)"


class GrammarEncoder(Encoder):
    """The base of chart encoders that compute the vectors of both the states and the candidates.

    Override `forward(batch, memory)` to return an `Encoding`. The batch has the sequences "words" and
    "edges", and the states' columns of those names say how many rows of each a state sees. The scorer gets
    the column "end_seen" beside each state's vector.

    Args:
        grammar: The task's grammar.
        options: The model's options, with those of the class's `options_class`.
    """

    reads: Reads = Grammar
    state_flags = ("end_seen",)


class ChartEncoder(GrammarEncoder):
    """The base of encoders that summarise a chart's edges into a vector for each state.

    Override `summarise`. The vectors of the edges and of the candidates are made here, in the way that the
    option `inputs` chooses.

    Args:
        grammar: The task's grammar.
        options: The model's options, with `hidden_size`, `inputs` and those of the class's `options_class`.

    Attributes:
        edge_size_factor: The width of the edges' vectors, as a multiple of `hidden_size`.
        state_size: The width of the states' vectors. It is `hidden_size`, unless a subclass sets it.
    """

    options_class = EdgeOptions
    reads = (Grammar, AnyGrammar)
    edge_size_factor = 1

    def __init__(self, grammar: Grammar, options: EdgeOptions) -> None:
        super().__init__(grammar, options)
        if isinstance(grammar, AnyGrammar) and options.inputs != "relations":
            raise InputError(f"generated grammars need --inputs relations, and not {options.inputs}")
        self.is_portable = options.inputs != "paper"
        edge_size = self.edge_size_factor * options.hidden_size
        self.inputs = INPUTS[options.inputs](grammar, edge_size, options.hidden_size)

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        """Encodes a batch.

        Args:
            batch: The packed observations, as tensors.
            memory: A cache that lasts between the steps of acting, or None when learning.

        Returns:
            The states' vectors from `encode_states`, and the terms of the candidates' vectors.
        """
        return Encoding(self.encode_states(batch, memory), self.inputs.candidate_terms(batch, memory))

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        """Encodes the states by calling `summarise`. Override it to reuse work through `memory`.

        Args:
            batch: The packed observations, as tensors.
            memory: A cache that lasts between the steps of acting, or None when learning.

        Returns:
            The states' vectors [states, state_size].
        """
        first_edges = batch.sequences["edges"].offsets[batch.states.group]
        return self.summarise(self.inputs.edge_vectors(batch), first_edges, batch.states["edges"])

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        """Pools each state's edges. State `s` sees `edges[first[s] : first[s] + count[s]]`.

        Args:
            edges: The vectors of all the batch's edges [edges, edge_size_factor * hidden_size], with each
                episode's in the order in which they were added.
            first: The row of each state's first edge [states].
            count: The number of edges that each state sees [states], which may be zero.

        Returns:
            The states' vectors [states, state_size].
        """
        raise NotImplementedError
