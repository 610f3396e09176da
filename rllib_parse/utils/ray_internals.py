"""Reads what Ray has no public interface for: its autoscaler's reports, its default cluster and its registry.

The tests run each of these against the real Ray, and so fail if Ray changes them.
"""

import json
from typing import Any

from ray._private.services import get_ray_address_from_environment
from ray.autoscaler._private.commands import debug_status
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.tune.registry import RLLIB_MODEL, _global_registry

# Where the first version of the autoscaler leaves its reports.
STATUS_KEY, ERROR_KEY = b"__autoscaling_status", b"__autoscaling_error"


def default_cluster_address() -> str | None:
    """Returns the cluster that a bare `ray.init()` would join, or None if it would start a new Ray."""
    return get_ray_address_from_environment(None, None)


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
