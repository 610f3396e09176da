"""Trains in a process of its own, as `scaling.Trainer` tells it to, in lines of JSON."""

import json
import sys
import time
from contextlib import suppress
from typing import Any

import numpy as np

import rllib_parse
from rllib_parse.core.play import play
from rllib_parse.training.config.files import given_options
from rllib_parse.training.engine.cluster import quiet_logs
from rllib_parse.training.runs.build import algorithm_config
from rllib_parse.training.runs.options import train_options


def configured(config: str | None = None, **flags: Any) -> Any:
    flags |= {"validations": 0}
    options = train_options(given_options(config, flags))
    return algorithm_config(options, options.family.build_task(options))


class Run:
    """It keeps the weights after each iteration, so that no validation interrupts the timing."""

    def __init__(self, **flags: Any) -> None:
        self.algorithm = configured(**flags).build_algo()
        self.seconds, self.history = 0.0, []
        # A first round loads the compiled code, here and in any runner. It is not timed.
        self.algorithm.should_stop = lambda: True
        self.untimed_steps = self.algorithm.train()["steps"]
        self.algorithm.should_stop = lambda: False

    def train(self, until: float) -> None:
        """Up to that share of the budget."""
        while self.algorithm.progress < until:
            started = time.perf_counter()
            self.algorithm.train()
            weights = {name: one.clone() for name, one in self.algorithm.policy_model().state_dict().items()}
            self.seconds += time.perf_counter() - started
            self.history.append((self.seconds, weights))

    def finish(self, goal: float) -> dict[str, Any]:
        policy, steps = self.algorithm.policy(), self.algorithm.counters.steps - self.untimed_steps
        self.algorithm.stop()
        limit = self.algorithm.config.env_config["step_limit"]
        whole, cut = (policy.make_env(split="validation", step_limit=one) for one in (None, limit))

        def regrets(env: Any) -> list[float]:
            return [episode["regret"] for episode in play(env, policy.player, detailed=False)]

        found = {"rate": steps / self.seconds, "regrets": regrets(whole), "seconds_to_goal": None}
        for seconds, weights in self.history:
            policy.model.load_state_dict(weights)
            if np.mean(regrets(cut)) < goal:
                return found | {"seconds_to_goal": seconds}
        return found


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
