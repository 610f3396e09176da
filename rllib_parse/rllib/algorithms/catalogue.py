"""The algorithms, by the names that `--algo` takes."""

from rllib_parse.rllib.algorithms.a2c import A2C
from rllib_parse.rllib.algorithms.dqn import DQN
from rllib_parse.rllib.algorithms.hindsight import Hindsight
from rllib_parse.rllib.algorithms.lols import LOLS, DAgger
from rllib_parse.rllib.algorithms.ppo import PPO
from rllib_parse.rllib.algorithms.probing import Probing
from rllib_parse.rllib.algorithms.restarts import Restarts
from rllib_parse.rllib.algorithms.tabular import Tabular
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm

ALGORITHMS: dict[str, type[ArrayAlgorithm]] = {
    "dqn": DQN,
    "ppo": PPO,
    "a2c": A2C,
    "tabular": Tabular,
    "lols": LOLS,
    "dagger": DAgger,
    "hindsight": Hindsight,
    "probing": Probing,
    "restarts": Restarts,
}
