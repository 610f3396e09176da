"""Trains in a process of its own, as `scaling.Trainer` tells it to, in lines of JSON."""

import copy
import json
import sys
from contextlib import suppress
from statistics import fmean
from typing import Any

import rllib_parse
from benchmarks.common import seconds
from rllib_parse.core.play import play
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.presets import merged_settings
from rllib_parse.runs.resolving import train_options


def configured(config: str | None = None, **flags: Any) -> Any:
    flags |= {"validations": 0}
    options = train_options(merged_settings(config, flags))
    return algorithm_config(options, options.family.build_task(options))


class Run:
    """It keeps the weights after each turn, so that no validation interrupts the timing."""

    def __init__(self, **flags: Any) -> None:
        self.algorithm = configured(**flags).build_algo()
        self.history: list[dict[str, Any]] = []
        # A first round loads the compiled code, here or in the workers. It is not timed.
        (self.algorithm.worker_group or self.algorithm).iterate(until=0)

    def train(self, until: int) -> tuple[int, float]:
        """Returns the steps that it took, and the seconds."""
        algorithm, before, spent = self.algorithm, self.algorithm.counters.steps, 0.0
        while algorithm.counters.steps < until:
            spent += seconds(algorithm.train)
        self.history.append(copy.deepcopy(algorithm.policy_model().state_dict()))
        return algorithm.counters.steps - before, spent

    def efficiencies(self) -> list[float]:
        """On the validation split, after each turn."""
        policy, found = self.algorithm.policy(), []
        env = policy.make_env(split="validation", step_limit=self.algorithm.config.env_config["step_limit"])
        for weights in self.history:
            policy.model.load_state_dict(weights)
            found.append(fmean(one["efficiency"] for one in play(env, policy.player, detailed=False)))
        return found

    def stop(self) -> None:
        self.algorithm.stop()


def serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    with quiet_logs(), rllib_parse.local_ray(), suppress(KeyboardInterrupt):
        for order, keywords in map(json.loads, sys.stdin):
            if order == "begin":
                run, answer = Run(**keywords), None
            else:
                answer = getattr(run, order)(**keywords)
            print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
