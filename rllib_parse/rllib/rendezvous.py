"""Joins processes into torch's process group, listening only at the address that Ray gave their node."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, ClassVar

import ray
from ray.rllib.core.learner import learner_group
from ray.train.torch.config import TorchConfig, _TorchBackend
from torch import distributed

from rllib_parse.rllib.cluster import INTERFACE_VARIABLES, interface_at

Address = tuple[str, int]
PATIENCE = timedelta(minutes=10)  # With a silent member. A first round may have to compile for minutes.

_hosted: list[distributed.TCPStore] = []  # A store closes once nothing holds it.


def open_store() -> Address:
    """Where the members will meet. Left to itself, torch would listen on every interface."""
    host = ray.util.get_node_ip_address()
    listener = socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
    port = listener.getsockname()[1]
    _hosted[:] = [
        distributed.TCPStore(
            host,
            port,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
            use_libuv=False,  # Torch 2.7's libuv cannot take a listening socket, and Windows has none.
        )
    ]
    return host, port


def join(address: Address, rank: int, size: int, uses_gpus: bool) -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if interface := interface_at(ray.util.get_node_ip_address()):
        for variable in INTERFACE_VARIABLES:
            os.environ.setdefault(variable, interface)
    store, backend = (
        distributed.TCPStore(*address, timeout=PATIENCE, use_libuv=False),
        "cpu:gloo,cuda:nccl" if uses_gpus else "gloo",
    )
    with _patient_threads():
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=PATIENCE)


@contextmanager
def _patient_threads() -> Iterator[None]:
    """On Linux, the threads that start inside this wait for their turn when they wake.

    With every core busy, Gloo's would displace the thread whose lock it needs, and spin for a whole time
    slice. That made a small all-reduce take 2 ms in place of 0.3.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # Some containers refuse, which only costs that time.
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


class _Backend(_TorchBackend):
    share_cuda_visible_devices: ClassVar[bool] = False  # As RLlib has it.

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        address, size = worker_group.execute_single(0, open_store), len(worker_group)
        uses_gpus = worker_group.get_resources_per_worker().get("GPU", 0) > 0
        ray.get(
            [
                worker_group.execute_single_async(rank, join, address, rank, size, uses_gpus)
                for rank in range(size)
            ]
        )


class _BackendConfig(TorchConfig):
    backend_cls = _Backend


@contextmanager
def for_remote_learners() -> Iterator[None]:
    """RLlib's learners that are built inside this meet in the same way. RLlib has no setting for it."""
    usual, learner_group._get_backend_config = learner_group._get_backend_config, lambda _: _BackendConfig()
    try:
        yield
    finally:
        learner_group._get_backend_config = usual
