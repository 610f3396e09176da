"""Every import of a private module of Ray, and every patch of Ray.

Each is here because Ray has no public way to do the same. tests/rllib/test_ray_internals.py fails if a new
Ray changes any of them.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from unittest import mock

import ray
from ray._private import auto_init_hook, ray_constants
from ray._private.services import get_ray_address_from_environment
from ray.autoscaler._private.commands import debug_status
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.learner import learner_group
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.train.backend import BackendConfig
from ray.tune.registry import RLLIB_MODEL, _global_registry

# The keys of Ray's internal store under which version 1 of the autoscaler reports.
STATUS_KEY = b"__autoscaling_status"
ERROR_KEY = b"__autoscaling_error"


def default_cluster_address() -> str | None:
    """Returns the cluster that a bare `ray.init()` would join, or None if it would start a new Ray."""
    return get_ray_address_from_environment(None, None)


def single_node_mode() -> AbstractContextManager[object]:
    """In the block, Ray takes loopback for this node's address, and does not look for a route out.

    The environment variable for this comes too late, since Ray reads it when it is imported.
    """
    return mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


@contextmanager
def starting_lazily(start: Callable[[], object]) -> Iterator[None]:
    """In the block, the first call that needs Ray runs `start`, in place of a bare `ray.init()`."""
    original_put = ray.put

    def start_if_needed() -> None:
        if not ray.is_initialized():
            start()

    def put_unless_unused(value: object, **kwargs: object) -> object:
        # RLlib stores its configuration for remote runners even if there are none, which would start Ray.
        if isinstance(value, AlgorithmConfig) and not value.num_env_runners and not ray.is_initialized():
            return value
        return original_put(value, **kwargs)

    with (
        mock.patch.object(auto_init_hook, "auto_init_ray", start_if_needed),
        mock.patch.object(ray, "put", put_unless_unused),
        single_node_mode(),
    ):
        yield


def learner_backend(backend_config: BackendConfig) -> AbstractContextManager[object]:
    """In the block, RLlib forms the process group of new remote learners with this Ray Train backend."""
    return mock.patch.object(learner_group, "_get_backend_config", lambda _: backend_config)


def assumed_spaces(spaces: Mapping[str, object]) -> AbstractContextManager[object]:
    """In the block, a new algorithm takes these spaces, and does not ask a runner to compute them."""
    return mock.patch.object(EnvRunnerGroup, "get_spaces", lambda _: spaces)


def on_learner_thread_error(learner: Learner, handle: Callable[[Exception], None]) -> None:
    """Has an IMPALA or APPO learner's thread pass any error to `handle`, and go on running."""
    thread = learner._learner_thread
    update = thread._update_method

    def guarded_update(**kwargs: object) -> None:
        try:
            update(**kwargs)
        except Exception as error:
            handle(error)

    thread._update_method = guarded_update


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
    report = json.loads(_stored_value(STATUS_KEY) or "{}").get("autoscaler_report") or {}
    return any(not node_type.startswith("node_") for node_type in report.get("active_nodes", ()))


def infeasible_groups() -> set[str]:
    """Returns the ids of the placement groups that the autoscaler says it can never make room for."""
    requests = _cluster_status().autoscaling_state.infeasible_gang_resource_requests
    return {request.details.partition(":")[0] for request in requests}


def autoscaler_report() -> str:
    """Returns the part of `ray status` that lists nodes, launches and failures, on one line."""
    error = _stored_value(ERROR_KEY) or b""
    status = debug_status(_stored_value(STATUS_KEY), None, address=internal_kv_get_gcs_client().address)
    node_section = status.split("Node status\n")[-1].partition("\nResources\n")[0]
    # A launch that keeps failing is listed once for each attempt.
    lines = dict.fromkeys(
        line.partition("(latest_attempt")[0] for line in node_section.splitlines() if line.strip("- ")
    )
    last_error_line = error.decode().splitlines()[-1:]
    report = " ".join([*lines, *last_error_line])
    return " ".join(report.split())


def _cluster_status() -> GetClusterStatusReply:
    return GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status())


def _stored_value(key: bytes) -> bytes | None:
    return internal_kv_get_gcs_client().internal_kv_get(key, None)
