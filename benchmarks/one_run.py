"""Trains one run, an iteration for each line on standard input, and answers each with a line of JSON.

It uses only the released interface, so it also runs on the release. Its argument is the options, as JSON.
"""

import json
import sys
import time

import rllib_parse
from rllib_parse.training.build import algorithm_config
from rllib_parse.training.options import TrainOptions, overridden, read_config


def configured(flags: dict) -> object:
    preset = flags.pop("config", None)
    options = TrainOptions.checked(overridden(read_config(preset, flags) if preset else {}, flags))
    return algorithm_config(options, options.family.build_task(options))


def main(flags: dict) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    with rllib_parse.local_ray(flags.pop("cpus", None)):
        algorithm = configured(flags | {"validations": 0}).build_algo()
        for line in sys.stdin:
            answer = {}
            if line.strip() == "validate":
                answer["regret"] = algorithm.validate(to_the_end=False)["validation_regret"]
            else:
                steps, started = algorithm.counters.steps, time.perf_counter()
                for _ in range(int(line)):
                    algorithm.train()
                answer = {"steps": algorithm.counters.steps - steps, "seconds": time.perf_counter() - started}
            print(json.dumps(answer), file=answers, flush=True)
        algorithm.stop()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
