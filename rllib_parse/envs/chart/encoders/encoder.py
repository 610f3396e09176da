"""The bases of chart encoders. Subclass `ChartEncoder`, or `GrammarEncoder` to shape the candidates too."""

from typing import Literal

from torch import Tensor

from rllib_parse.core.options import inherited, option
from rllib_parse.envs.chart.encoders.inputs import CueInputs, PaperInputs
from rllib_parse.envs.chart.encoders.options import ChartModelOptions
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.nn.interface import Batch, Encoder, Encoding, Memory, Reads

INPUTS: dict[str, type[CueInputs | PaperInputs]] = {"cues": CueInputs, "paper": PaperInputs}


class EdgeOptions(ChartModelOptions):
    inputs: Literal["cues", "paper"] = option("cues", "How edges and actions become vectors.", shapes=True)
    dropout: float = inherited(
        ChartModelOptions, "dropout", lambda own: ":" not in own.encoder and f"with the encoder {own.encoder}"
    )

    @property
    def has_cues(self) -> bool:
        return self.inputs == "cues"

    def describe(self, has_given_vectors: bool) -> str:
        if self.has_cues:
            return super().describe(has_given_vectors)
        vectors = "given" if has_given_vectors else "seeded stand-in"
        return f"{self.encoder} ({self.hidden_size} units, the paper's inputs, {vectors} word vectors)"


class GrammarEncoder(Encoder):
    reads: Reads = Grammar
    state_flags = ("end_seen",)


class ChartEncoder(GrammarEncoder):
    """An encoder that sums up the chart's edges, and leaves their features and the candidates' to us."""

    options_class = EdgeOptions
    edge_size_factor = 1  # `summarise` gets vectors of this many times `hidden_size`.

    def __init__(self, grammar: Grammar, options: EdgeOptions) -> None:
        super().__init__(grammar, options)
        self.is_portable = options.inputs == "cues"
        self.inputs = INPUTS[options.inputs](
            grammar, self.edge_size_factor * options.hidden_size, options.hidden_size
        )

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        return Encoding(self.encode_states(batch, memory), self.inputs.candidate_terms(batch))

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        edges = batch.sequences["edges"]
        first = edges.offsets[batch.states.group]
        return self.summarise(self.inputs.edge_vectors(batch), first, batch.states["edges"])

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        """[states, state_size]. State `s` sees `edges[first[s] : first[s] + count[s]]`, which may be none."""
        raise NotImplementedError
