"""The options of the dependency environment."""

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions


class DependencyTaskOptions(CorpusOptions):
    """Which treebank is read, and which of its columns the parser sees."""

    morphology: bool = option(False, "Show each word's lemma, features and spelling too.")


class DependencyOptions(SharedEpisodeOptions):
    """The rules of a dependency episode."""

    labels: bool = option(True, "Label each arc, and count it correct only with its label.")
