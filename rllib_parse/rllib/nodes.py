"""Checks that a cluster has room for a job, and waits while its autoscaler adds nodes.

What is said of the devices that learners use.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

import ray
import torch
from ray.util import placement_group, remove_placement_group

from rllib_parse.utils import ray_internals
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import say


def device_name(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else str(device)


def check_unshared(learners: int, gpus_per_learner: float | None) -> None:
    """Ray would put them on one GPU and choose NCCL for their gradients, which then refuses."""
    if learners > 1 and 0 < (gpus_per_learner or 0) < 1:
        raise InputError(
            f"{learners} learners cannot share a GPU. Give each its own with --gpus-per-learner 1, or use "
            "only one"
        )


Bundle = Mapping[str, float]  # The resources of one process, which must all be on one node.
FIRST_REPORT_SECONDS, REPORT_SECONDS = 5, 30  # The autoscaler looks at its requests every 5 seconds.


def has_other_nodes() -> bool:
    """Returns whether the cluster has, or may grow to have, more than one node."""
    return len(_node_resources()) > 1 or ray_internals.has_autoscaler()


def has_room(bundles: Sequence[Bundle]) -> bool:
    """Returns whether the nodes that are up could hold these processes, if they ran nothing else."""
    nodes = _node_resources()
    for bundle in sorted(bundles, key=lambda bundle: (-bundle.get("GPU", 0), -bundle.get("CPU", 0))):
        roomy = [node for node in nodes if all(node[name] >= bundle[name] - 1e-6 for name in bundle)]
        if not roomy:
            return False
        min(roomy, key=lambda node: (node["GPU"], node["CPU"])).subtract(bundle)
    return True


class NodeWait:
    """Times a wait for nodes. Call `check` now and then, for as long as the work cannot start.

    Time counts only while the cluster is too small, and not while it is large enough but busy.
    """

    def __init__(self, bundles: Sequence[Bundle], purpose: str, minutes: float) -> None:
        self.bundles, self.minutes = bundles, minutes
        self.need = f"{_described(_total(bundles))} for {purpose}"
        self.reset()

    def reset(self) -> None:
        self._began = time.monotonic()
        self._next_report = self._began + FIRST_REPORT_SECONDS

    def check(self) -> None:
        """Says what is awaited every `REPORT_SECONDS`. Raises `InputError` once the time is up."""
        if has_room(self.bundles):
            self.reset()
        elif time.monotonic() - self._began > 60 * self.minutes:
            raise InputError(
                f"no node with {self.need} came in {self.minutes:g} minutes. The autoscaler reports: "
                f"{ray_internals.autoscaler_report()}. See `ray monitor`, or raise --wait-minutes"
            )
        elif time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + REPORT_SECONDS
            say(f"Still waiting for {self.need}. The autoscaler reports: {ray_internals.autoscaler_report()}")


def require_room(bundles: Sequence[Bundle], purpose: str, minutes: float, copies: int = 1) -> None:
    """Returns once the cluster has room for the bundles. Raises `InputError` if it has none, and gets none.

    The autoscaler is asked for `copies` of them, so that it launches all the nodes that the job will use at
    once. Only the first copy is waited for.
    """
    bundles = [needed for bundle in bundles if (needed := dict(+Counter(bundle)))]
    if not bundles or has_room(bundles):
        return
    if not ray_internals.has_autoscaler():
        raise _too_small(bundles, purpose)
    wait = NodeWait(bundles, purpose, minutes)
    say(f"Waiting up to {minutes:g} minutes for the autoscaler to add {wait.need}")
    groups = [placement_group(bundles) for _ in range(copies)]
    try:
        while not has_room(bundles):
            if {group.id.hex() for group in groups} <= ray_internals.infeasible_groups():
                raise InputError(
                    f"the cluster cannot grow to have {wait.need}. Ask for less, or change the node types "
                    "and max_workers in its file"
                )
            wait.check()
            time.sleep(0.5)
    finally:
        for group in groups:
            remove_placement_group(group)


def _too_small(bundles: Sequence[Bundle], purpose: str) -> InputError:
    needed, present = _total(bundles), Counter(ray.cluster_resources())
    advice = "Ask for fewer, or join a larger cluster with --address"
    for name in ("GPU", "CPU"):
        if needed[name] > present[name]:
            return InputError(
                f"{needed[name]:g} {name}s are needed for {purpose}, but Ray has {present[name]:g} and no "
                f"autoscaler. {advice}"
                + (". On one machine, --cpus lets workers share cores" if name == "CPU" else "")
            )
    return InputError(
        f"no node is large enough for its share of {_described(needed)} for {purpose}. {advice}"
    )


def _node_resources() -> list[Counter]:
    return [Counter(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def _total(bundles: Sequence[Bundle]) -> Counter:
    return sum(map(Counter, bundles), Counter())


def _described(resources: Bundle) -> str:
    return " and ".join(
        f"{amount:g} {name}{'s' if amount != 1 else ''}" for name, amount in resources.items()
    )
