"""The options of the searcher's task, and of its search."""

from typing import Literal

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.data.treebanks import TreeSelectionOptions

NO_MODEL = "none"  # As a language model's name, it asks for none.
GPT2 = "openai-community/gpt2"
# The standard reader was trained on the vectors of exactly this revision.
GPT2_REVISION = "607a30d783dfa663caf39e06633721c8d4cfcd7e"
Order = Literal["auto", "best-first", "learned"]


class SearcherTaskOptions(CorpusOptions):
    """The options that choose the trees, and train the generative model on them."""

    max_words: int | None = option(40, "Leave out longer sentences; 0 for no limit.", ge=0)
    language_model: str = option(
        NO_MODEL,
        "A causal transformers model's name or folder, for word vectors. With none, it learns its own.",
    )
    reader_epochs: int = option(8, "The generative model's passes over the train trees.", ge=1)
    agent_sentences: int = option(
        800, "Train sentences that only the search's order learns from, up to a fifth.", ge=0
    )
    unrestricted: bool = option(
        False, "Train only on those texts of named corpora whose licence asks no more than credit."
    )

    def rung(self) -> TreeSelectionOptions:
        """Returns options that select the same trees as the chart reader's, but keep their function tags."""
        shared = self.part(CorpusOptions).model_dump()
        any_shape = {"height": 3, "max_height": 200, "roots": "any", "first_child": "any"}
        return TreeSelectionOptions.checked(
            shared | any_shape | {"max_words": self.max_words, "keep_punctuation": True}
        )


class AgendaOptions(SharedEpisodeOptions):
    """The options that set the search's reward, budget and order."""

    expansion_cost: float = option(0.001, "What an expansion costs. A word in a perfect tree earns 1.", ge=0)
    word_budget: int = option(
        2000, "Past this many expansions at a word, only the newest states go on.", ge=1, le=100_000
    )
    order: Order = option("auto", "The order that `read` searches in. auto is the better on validation.")
