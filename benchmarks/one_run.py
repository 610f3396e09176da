"""The subprocess behind `scaling.Trainer`. It reads commands and writes replies, as lines of JSON."""

import copy
import json
import sys
from contextlib import suppress
from statistics import fmean

from torch import Tensor

import rllib_parse
from benchmarks.common import seconds
from rllib_parse.core.play import play
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.presets import merged_settings
from rllib_parse.runs.resolving import train_options


def configured(config: str | None = None, **flags: object) -> ArrayConfig:
    """Returns the RLlib configuration for a preset and flags, with no validations."""
    flags |= {"validations": 0}
    options = train_options(merged_settings(config, flags))
    return algorithm_config(options, options.family.build_task(options))


class Run:
    """A run that trains in turns. It keeps each turn's weights, so that validation can wait until the end."""

    def __init__(self, **flags: object) -> None:
        self.algorithm = configured(**flags).build_algo()
        self.history: list[dict[str, Tensor]] = []
        # A first round loads the compiled code, here or in the workers. It is not timed.
        self.algorithm.iterate(until=0)

    def train(self, until: int) -> tuple[int, float]:
        """Trains up to step `until`, and returns the steps and the seconds that this took."""
        algorithm = self.algorithm
        first_step = algorithm.counters.steps
        spent = 0.0
        while algorithm.counters.steps < until:
            spent += seconds(algorithm.train)
        self.history.append(copy.deepcopy(algorithm.policy_model().state_dict()))
        return algorithm.counters.steps - first_step, spent

    def efficiencies(self) -> list[float]:
        """Returns the mean efficiency on the validation split of each turn's weights."""
        policy = self.algorithm.policy()
        efficiencies = []
        env = policy.make_env(split="validation", step_limit=self.algorithm.config.env_config["step_limit"])
        for weights in self.history:
            policy.model.load_state_dict(weights)
            episodes = play(env, policy.player, detailed=False)
            efficiencies.append(fmean(episode["efficiency"] for episode in episodes))
        return efficiencies

    def stop(self) -> None:
        self.algorithm.stop()


def serve() -> None:
    """Answers commands until stdin closes. `begin` starts a `Run`, and the others call its methods."""
    answers = sys.stdout
    sys.stdout = sys.stderr  # Keeps anything else that is printed out of the replies.
    with quiet_logs(), rllib_parse.local_ray(), suppress(KeyboardInterrupt):
        for command, keywords in map(json.loads, sys.stdin):
            if command == "begin":
                run = Run(**keywords)
                answer = None
            else:
                answer = getattr(run, command)(**keywords)
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
