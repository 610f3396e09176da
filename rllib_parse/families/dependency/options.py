"""The rules of a dependency episode."""

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import option


class DependencyOptions(SharedEpisodeOptions):
    labels: bool = option(True, "Label each arc, and count it correct only with its label.")
