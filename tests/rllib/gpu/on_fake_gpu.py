"""What test_gpu_path.py runs in its second process, which alone may import the fake device."""

from collections import Counter
from contextlib import ExitStack
from unittest import mock

import torch

import rllib_parse
from rllib_parse.nn.policy import Actor
from rllib_parse.rllib import rendezvous
from rllib_parse.rllib.learner import ArrayLearner
from rllib_parse.rllib.worker_group import DistributedWorkerGroup
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.presets import merged_settings
from rllib_parse.runs.resolving import train_options
from tests.rllib.gpu.cases import Trial
from tests.rllib.gpu.fake_device import COUNTS, DEVICE, counting, fake_gpu

_ray = ExitStack()


def start():
    torch.set_num_threads(1)
    _ray.enter_context(rllib_parse.local_ray(1))


def stop():
    _ray.close()


def known_faults():
    class Faulty:
        def act(self):
            weight = torch.ones(3, device=DEVICE, requires_grad=True)
            weight[torch.zeros(2, dtype=torch.int64, device=DEVICE)].sum().backward()
            sent = torch.arange(3).to(DEVICE)
            return (sent + 1).tolist(), (weight[torch.tensor([1])] * sent).sum().item()

    with fake_gpu(), counting(Faulty, "act") as calls:
        Faulty().act()
        try:
            torch.ones(3, device=DEVICE) + torch.ones(3)
        except RuntimeError as error:
            return calls[0], str(error)


def train(preset, flags, out):
    """Trains and resumes on the GPU, and then evaluates, exports and resumes without it."""
    descend, steps, devices = ArrayLearner.descend, flags["steps"], []

    def counted_descend(*arguments):
        COUNTS["descents"] += 1
        descend(*arguments)

    def run(*config, **keywords):
        results = []
        summary = rllib_parse.train(*config, out=out, watcher=results.append, **keywords)
        devices.append(results[-1]["device"])
        return summary["return"]

    with fake_gpu(), mock.patch.object(ArrayLearner, "descend", counted_descend):
        with counting(ArrayLearner, "update") as updates, counting(Actor, "infer") as acts:
            run(preset, validations=0, **flags)
        on_gpu = run(resume=True, steps=2 * steps)
    on_cpu = rllib_parse.evaluate(out, split="train")["return"]
    rllib_parse.export(out, out.with_name("exported"))
    run(resume=True, steps=3 * steps)
    return {"updates": updates, "acts": acts, "returns": (on_gpu, on_cpu), "devices": devices}


def on_both_devices(encoder, inputs):
    """A trial's arrays on the CPU and on the GPU, and what learning cost there."""
    arrays = []
    for device in ("cpu", DEVICE):
        with fake_gpu():
            trial, before = Trial(encoder, inputs, device), Counter(COUNTS)
            trial.learn()
            cost = COUNTS - before
            arrays.append(trial.arrays())
    return *arrays, cost


def train_on_cpu_by_choice(out):
    with fake_gpu():
        results, before = [], COUNTS["kernels"]
        rllib_parse.train(algo="a2c", steps=128, hidden_size=8, device="cpu", out=out, watcher=results.append)
    return results[-1]["device"], COUNTS["kernels"] - before


def train_as_a_worker(preset, flags):
    """The counts of a worker's updates and acting steps. Its group has one member, and a real all-reduce."""
    options = train_options(merged_settings(preset, flags | {"validations": 0}))
    config = algorithm_config(options, options.family.build_task(options)).learners(num_gpus_per_learner=1)
    with fake_gpu():
        algorithm = config.build_algo()
        rendezvous.join(rendezvous.open_store(), 0, 1, gpus=0)
        algorithm.join(DistributedWorkerGroup())
        with (
            counting(ArrayLearner, "update") as updates,
            counting(Actor, "infer") as acts,
            counting(DistributedWorkerGroup, "average_gradients") as averages,
            mock.patch("torch.distributed.all_reduce", _all_reduce_what_is_held),
        ):
            algorithm.iterate(flags["steps"])
    return updates, acts, averages


def _all_reduce_what_is_held(tensor, all_reduce=torch.distributed.all_reduce):
    all_reduce(getattr(tensor, "held", tensor))
