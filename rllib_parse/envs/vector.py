"""The chart's Gymnasium vector environment."""

from rllib_parse.envs.faces import ParsingVectorEnv
from rllib_parse.envs.padding import Padding


class ChartVectorEnv(ParsingVectorEnv):
    padding_class = Padding
