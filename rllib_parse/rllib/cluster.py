"""Starts a local Ray that makes no connections outside this machine, or joins a cluster."""

import atexit
import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import joblib
import psutil
import ray

from rllib_parse.core.outside_code import outside_sources
from rllib_parse.utils import ray_internals
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import cache_folder
from rllib_parse.utils.interrupts import deferring_stop_signals, handling, interrupt
from rllib_parse.utils.progress import waiting

QUIET_INIT = {"log_to_driver": False, "logging_level": logging.ERROR}
INTERFACE_VARIABLES = "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"
MAX_TMPDIR_BYTES = 24  # A socket's path holds 103 bytes, and Ray needs the rest.

_is_on_demand = ContextVar("is_on_demand", default=False)


@cache
def _scratch_home() -> tempfile.TemporaryDirectory[str]:
    """Returns the home folder for Ray's processes, with a bootstrap file and an authentication token.

    There is one for the life of this process, because Ray reads its token only once.
    """
    home = tempfile.TemporaryDirectory(prefix="rllib-parse-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}\n")
    user_token = Path.home() / ".ray" / "auth_token"
    token = Path(home.name, ".ray", "auth_token")
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(user_token.read_text() if user_token.is_file() else secrets.token_hex(32))
    return home


def interface_at(host: str) -> str | None:
    """Returns the name of the network interface that has this IP address, if any has."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            return name
    return None


@contextmanager
def confined() -> Iterator[None]:
    """Has Ray processes that start in the block listen on loopback, and contact nothing outside.

    Ray queries the clouds' metadata addresses to learn where it is, unless its home has a bootstrap file. So
    its processes get a scratch home with one, and the user's own Ray settings stay as they are.
    """
    settings = {
        **dict.fromkeys(("HOME", "USERPROFILE"), _scratch_home().name),
        # These two would otherwise move with the home.
        "PYTHONUSERBASE": site.getuserbase(),
        "RLLIB_PARSE_CACHE": str(cache_folder()),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, it applies on Linux too.
        **dict.fromkeys(INTERFACE_VARIABLES, interface_at("127.0.0.1") or "lo"),
    }
    with ray_internals.single_node_mode(), variables(settings):
        yield


@contextmanager
def variables(settings: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for the length of the block."""
    previous = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def local_ray(num_cpus: int | None = None, address: str | None = None) -> Iterator[None]:
    """Runs a `with` block on a new local Ray, which is shut down afterwards, or on a cluster.

    The local Ray listens only on loopback, and contacts nothing outside the machine. If this process is
    already connected to a Ray, that one is used and left running.

    Args:
        num_cpus: The CPUs of the local Ray. By default, all that this process may use.
        address: The address of a cluster to join in place of starting a Ray, or "auto".

    Raises:
        InputError: If the cluster cannot be joined.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(handling(interrupt))
        # A stop signal is held back until Ray has started, so that all of it is there to be shut down. Ray
        # sets signal handlers of its own, which dump a C++ stack, and those end with this block.
        with deferring_stop_signals() as stop, waiting("Starting Ray"):
            try:
                if address:
                    _join_cluster(address, stack)
                else:
                    _start_local(num_cpus, stack)
            except SystemExit:  # Ray's handler of SIGTERM.
                stop.set()
        if stop.is_set():
            raise KeyboardInterrupt
        yield


@contextmanager
def ray_on_demand(num_cpus: int | None = None) -> Iterator[None]:
    """Acts like `local_ray`, but starts Ray only when something in the block first needs it.

    An algorithm with no remote processes never does, and starting Ray takes longer than a short run.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(handling(interrupt))
        stack.enter_context(ray_internals.starting_lazily(lambda: stack.enter_context(local_ray(num_cpus))))
        token = _is_on_demand.set(True)
        stack.callback(_is_on_demand.reset, token)
        yield


def ensure_ray() -> None:
    """Starts a confined Ray for the life of this process, where RLlib would start an unconfined one.

    A cluster that Ray would join by itself, such as that of `RAY_ADDRESS`, is left to it.
    """
    if ray.is_initialized() or _is_on_demand.get():
        return
    if ray_internals.default_cluster_address() in (None, "local"):
        stack = ExitStack()
        _start_local(None, stack)
        atexit.register(stack.close)


def _join_cluster(address: str, stack: ExitStack) -> None:
    """Connects to a cluster, until `stack` closes."""
    try:
        host, _, port = address.rpartition("/")[2].rpartition(":")
        if port.isdigit():  # Ray would retry a dead address for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        # The other nodes get a copy of the user's encoder, algorithm or family.
        sources = outside_sources()
        ray.init(address=address, runtime_env={"py_modules": sources} if sources else None, **QUIET_INIT)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    stack.callback(ray.shutdown)


def _start_local(num_cpus: int | None, stack: ExitStack) -> None:
    """Starts a confined Ray, which runs until `stack` closes."""
    settings = {}
    tmpdir = os.fsencode(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    if len(tmpdir) > MAX_TMPDIR_BYTES and sys.platform != "win32":  # On Windows, Ray's sockets are not files.
        short_tmpdir = tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True)
        settings["RAY_TMPDIR"] = stack.enter_context(short_tmpdir)
    if num_cpus is None:
        # Ray would count the machine's cores, where Slurm or `taskset` may allow only some.
        num_cpus = joblib.cpu_count()
    earlier_raylets = _child_raylets()
    try:
        with confined(), variables(settings):
            ray.init(address="local", num_cpus=num_cpus, include_dashboard=False, **QUIET_INIT)
    finally:  # Even a Ray that got only part of the way must be shut down.
        stack.callback(_shut_down, _child_raylets() - earlier_raylets)


def _child_raylets() -> set[psutil.Process]:
    """Returns the raylets that this process has started. Each is the parent of its node's workers."""
    raylets = set()
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.name() in ("raylet", "raylet.exe"):
                raylets.add(child)
    return raylets


def _shut_down(raylets: set[psutil.Process]) -> None:
    """Shuts Ray down, and kills the raylets' workers, since Ray waits only for its own services."""
    workers = []
    for raylet in raylets:
        with suppress(psutil.Error):
            workers += raylet.children(recursive=True)
    ray.shutdown(wait_for_processes=True)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    psutil.wait_procs(workers, timeout=2)


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Hides Ray's log messages below the error level, and Tune's errors, since we list failed trials."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.rllib", "ray.tune", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL if logger.name == "ray.tune" else logging.ERROR)
    try:
        with variables({"RAY_AIR_NEW_OUTPUT": "0"}):  # Tune's newer reporter prints even when told not to.
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
