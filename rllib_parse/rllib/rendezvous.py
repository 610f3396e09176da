"""Joins workers or remote learners into torch's process group.

They listen only at the address that Ray gave their node. Left to itself, torch would listen on every
interface.
"""

import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any, ClassVar, Protocol

import ray
from ray.train.torch import TorchConfig
from torch import distributed

from rllib_parse.rllib.cluster import INTERFACE_VARIABLES, interface_at

Address = tuple[str, int]
TIMEOUT = timedelta(minutes=10)  # For a silent member. A first round may have to compile for minutes.

_hosted_store: list[distributed.TCPStore] = []  # Holds the latest store, which would otherwise close.


def open_store() -> Address:
    """Opens the store through which the members find each other, and returns its address."""
    host = ray.util.get_node_ip_address()
    listener = socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
    port = listener.getsockname()[1]
    _hosted_store[:] = [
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


def join(address: Address, rank: int, size: int, gpus: float) -> None:
    """Joins the process group whose store is at `address`, and leaves any earlier group.

    `gpus` is each member's share of a GPU. NCCL refuses members that share one, so those use Gloo.
    """
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if interface := interface_at(ray.util.get_node_ip_address()):
        for variable in INTERFACE_VARIABLES:
            os.environ.setdefault(variable, interface)
    store = distributed.TCPStore(*address, timeout=TIMEOUT, use_libuv=False)
    backend = "cpu:gloo,cuda:nccl" if gpus >= 1 else "gloo"
    with _batch_scheduling():
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=TIMEOUT)


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """On Linux, gives `SCHED_BATCH` to threads that start in the block, so that they do not preempt others.

    With every core busy, Gloo's threads would preempt the thread whose lock they need, and then spin for a
    whole time slice. That makes a small all-reduce take 2 ms in place of 0.3.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # Some containers refuse, which only costs that time.
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


class _LearnerActors(Protocol):
    """The part of Ray Train's group of actors that `on_start` uses."""

    def __len__(self) -> int: ...

    def get_resources_per_worker(self) -> dict[str, float]: ...

    def execute_single(self, index: int, function: Callable[[], Address]) -> Address: ...

    def execute_single_async(
        self, index: int, function: Callable[..., None], *args: object
    ) -> ray.ObjectRef: ...


TorchBackend: Any = TorchConfig().backend_cls


class _LearnerBackend(TorchBackend):
    """Ray Train's torch backend, but with the process group formed by `open_store` and `join`."""

    share_cuda_visible_devices: ClassVar[bool] = False  # As in RLlib's own backend.

    def on_start(self, worker_group: _LearnerActors, backend_config: TorchConfig) -> None:
        address = worker_group.execute_single(0, open_store)
        size = len(worker_group)
        gpus = worker_group.get_resources_per_worker().get("GPU", 0)
        joins = [
            worker_group.execute_single_async(rank, join, address, rank, size, gpus) for rank in range(size)
        ]
        ray.get(joins)


class LearnerBackendConfig(TorchConfig):
    """Has RLlib's remote learners form their process group as our workers do."""

    backend_cls = _LearnerBackend
