"""The options of the dependency environment."""

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions


class DependencyTaskOptions(CorpusOptions):
    """Which treebank is read, what the parser sees of each word, and which trees it can build."""

    morphology: bool = option(False, "Show each word's lemma, features and ending too.")
    raw_text: bool = option(
        False, "Show morphology and spelling, and learn to split text into sentences and words."
    )
    pretrained: str | None = option(
        None, "A transformers encoder's name or folder. Show its frozen word vectors too, with --raw-text."
    )
    crossing: bool = option(
        False,
        "Make crossing arcs too, by the pseudo-projective transform.",
        idle=lambda options: not getattr(options, "labels", True) and "with --no-labels",
    )

    @property
    def shows_morphology(self) -> bool:
        """Whether words have their lemma, features and ending. `raw_text` implies it."""
        return self.morphology or self.raw_text


class DependencyOptions(SharedEpisodeOptions):
    """The rules of a dependency episode."""

    labels: bool = option(True, "Label each arc, and count it correct only with its label.")
