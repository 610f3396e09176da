"""The options of a dependency task, and the rules of an episode."""

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import option
from rllib_parse.core.splits import CorpusOptions


class DependencyTaskOptions(CorpusOptions):
    morphology: bool = option(False, "Show each word's lemma, features and spelling too.")


class DependencyOptions(SharedEpisodeOptions):
    labels: bool = option(True, "Label each arc, and count it correct only with its label.")
