"""What Ray has no public interface for: its autoscaler's reports, its registry, and how it starts.

The tests run each of these against the real Ray, and so fail if Ray changes them.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import ray
from ray._private import auto_init_hook, ray_constants
from ray._private.services import get_ray_address_from_environment
from ray.autoscaler._private.commands import debug_status
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.tune.registry import RLLIB_MODEL, _global_registry

# Where the first version of the autoscaler leaves its reports.
STATUS_KEY, ERROR_KEY = b"__autoscaling_status", b"__autoscaling_error"


def default_cluster_address() -> str | None:
    """Returns the cluster that a bare `ray.init()` would join, or None if it would start a new Ray."""
    return get_ray_address_from_environment(None, None)


@contextmanager
def starting_lazily(start: Callable[[], object]) -> Iterator[None]:
    """Has the first call that needs Ray run `start`, in place of a bare `ray.init()`."""
    put = ray.put

    def put_unless_config(value: object, **keywords: Any) -> object:
        # RLlib stores its configuration for remote runners, even if there are none.
        is_spared = isinstance(value, AlgorithmConfig) and not (value.num_env_runners or ray.is_initialized())
        return value if is_spared else put(value, **keywords)

    with (
        mock.patch.object(auto_init_hook, "auto_init_ray", lambda: ray.is_initialized() or start()),
        mock.patch.object(ray, "put", put_unless_config),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Or it looks for a route out.
    ):
        yield


def registered_model(name: str) -> type | None:
    """Returns the class that `ModelCatalog.register_custom_model` was given under this name."""
    return _global_registry.get(RLLIB_MODEL, name) if _global_registry.contains(RLLIB_MODEL, name) else None


def has_autoscaler() -> bool:
    """Returns whether an autoscaler that can launch nodes manages the cluster.

    Every Ray runs one, but without a cluster file it only watches. It then knows no node as an instance
    (version 2), or makes up a type for each node from its id (version 1).
    """
    if is_autoscaler_v2(fetch_from_server=True):
        return any(node.instance_id for node in _cluster_status().cluster_resource_state.node_states)
    report = json.loads(_stored(STATUS_KEY) or "{}").get("autoscaler_report") or {}
    return any(not node_type.startswith("node_") for node_type in report.get("active_nodes", ()))


def infeasible_groups() -> set[str]:
    """Returns the ids of the placement groups that the autoscaler says it can never make room for."""
    requests = _cluster_status().autoscaling_state.infeasible_gang_resource_requests
    return {request.details.partition(":")[0] for request in requests}


def autoscaler_report() -> str:
    """Returns the part of `ray status` that lists nodes, launches and failures, on one line."""
    error = _stored(ERROR_KEY) or b""
    status = debug_status(_stored(STATUS_KEY), None, address=internal_kv_get_gcs_client().address)
    node_section = status.split("Node status\n")[-1].partition("\nResources\n")[0]
    # A launch that keeps failing is listed once for each attempt.
    lines = dict.fromkeys(
        line.partition("(latest_attempt")[0] for line in node_section.splitlines() if line.strip("- ")
    )
    return " ".join(" ".join([*lines, *error.decode().splitlines()[-1:]]).split())


def _cluster_status() -> Any:
    return GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())


def _stored(key: bytes) -> bytes | None:
    return internal_kv_get_gcs_client().internal_kv_get(key, None)
