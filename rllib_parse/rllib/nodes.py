"""Checks that a cluster has room for a job, and waits while its autoscaler adds nodes."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

import ray
from ray.util import placement_group, remove_placement_group

from rllib_parse.utils import ray_internals
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.progress import say

Bundle = Mapping[str, float]  # The resources of one process, which must all be on one node.

FIRST_REPORT_SECONDS = 5  # The autoscaler looks at its requests this often.
REPORT_SECONDS = 30


def has_other_nodes() -> bool:
    """Returns whether the cluster has, or may grow to have, more than one node."""
    return len(_node_resources()) > 1 or ray_internals.has_autoscaler()


def has_room(bundles: Sequence[Bundle]) -> bool:
    """Returns whether the nodes that are up could hold these processes, if they ran nothing else."""
    nodes = _node_resources()
    # A greedy packing: the largest bundles first, each on the fullest node that can hold it.
    for bundle in sorted(bundles, key=lambda bundle: (-bundle.get("GPU", 0), -bundle.get("CPU", 0))):
        fitting = [node for node in nodes if all(node[name] >= bundle[name] - 1e-6 for name in bundle)]
        if not fitting:
            return False
        min(fitting, key=lambda node: (node["GPU"], node["CPU"])).subtract(bundle)
    return True


class NodeWait:
    """Times a wait for nodes. Call `check` now and then, for as long as the work cannot start.

    Time counts only while the cluster is too small, and not while it is large enough but busy.
    """

    def __init__(self, bundles: Sequence[Bundle], purpose: str, minutes: float) -> None:
        self.bundles = bundles
        self.minutes = minutes
        self.need = f"{_describe(_total(bundles))} for {purpose}"
        self.reset()

    def reset(self) -> None:
        self._began = time.monotonic()
        self._next_report = self._began + FIRST_REPORT_SECONDS

    def check(self) -> None:
        """Reports on the wait every `REPORT_SECONDS`. Raises `InputError` once the time is up."""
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
    bundles = [{name: amount for name, amount in bundle.items() if amount > 0} for bundle in bundles]
    bundles = [bundle for bundle in bundles if bundle]
    if not bundles or has_room(bundles):
        return
    if not ray_internals.has_autoscaler():
        raise _too_small_error(bundles, purpose)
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


def _too_small_error(bundles: Sequence[Bundle], purpose: str) -> InputError:
    """Returns the error that says what a cluster with no autoscaler lacks."""
    needed = _total(bundles)
    available = Counter(ray.cluster_resources())
    advice = "Ask for fewer, or join a larger cluster with --address"
    for name in ("GPU", "CPU"):
        if needed[name] > available[name]:
            if name == "CPU":
                advice += ". On one machine, --cpus lets workers share cores"
            return InputError(
                f"{needed[name]:g} {name}s are needed for {purpose}, but Ray has {available[name]:g} and no "
                f"autoscaler. {advice}"
            )
    return InputError(f"no node is large enough for its share of {_describe(needed)} for {purpose}. {advice}")


def _node_resources() -> list[Counter]:
    return [Counter(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def _total(bundles: Sequence[Bundle]) -> Counter:
    return sum(map(Counter, bundles), Counter())


def _describe(resources: Bundle) -> str:
    """Returns a phrase such as "2 CPUs and 1 GPU"."""
    return " and ".join(
        f"{amount:g} {name}{'s' if amount != 1 else ''}" for name, amount in resources.items()
    )
