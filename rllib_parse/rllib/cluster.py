"""Starts a local Ray that keeps to this machine, or joins a cluster."""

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
from ray._private import ray_constants

from rllib_parse.core.outside_code import outside_sources
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import cache_folder
from rllib_parse.utils.interrupts import handling, interrupt, noting_stops
from rllib_parse.utils.progress import waiting
from rllib_parse.utils.ray_internals import default_cluster_address, starting_lazily

QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}
INTERFACE_VARIABLES = "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"
LONGEST_TMPDIR = 24  # A socket's path holds 103 bytes, and Ray needs the rest.

_is_on_demand = ContextVar("is_on_demand", default=False)


@cache
def _scratch_home() -> tempfile.TemporaryDirectory[str]:
    """One for the life of the process, because Ray reads its authentication token only once."""
    home = tempfile.TemporaryDirectory(prefix="rllib-parse-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}\n")
    own_token, token = Path.home() / ".ray" / "auth_token", Path(home.name, ".ray", "auth_token")
    token.parent.mkdir(mode=0o700)
    token.touch(mode=0o600)
    token.write_text(own_token.read_text() if own_token.is_file() else secrets.token_hex(32))
    return home


def interface_at(host: str) -> str | None:
    found = psutil.net_if_addrs().items()
    return next((name for name, own in found if any(one.address == host for one in own)), None)


@contextmanager
def confined() -> Iterator[None]:
    """Ray processes that are started inside this contact nothing outside, and listen on loopback.

    Ray asks the clouds' metadata addresses where it is, unless its home has a bootstrap file. So its
    processes get a scratch home with one, and the user's own Ray settings stay as they are.
    """
    settings = {
        **dict.fromkeys(("HOME", "USERPROFILE"), _scratch_home().name),
        "PYTHONUSERBASE": site.getuserbase(),
        "RLLIB_PARSE_CACHE": str(cache_folder()),
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        **dict.fromkeys(INTERFACE_VARIABLES, interface_at("127.0.0.1") or "lo"),
    }
    could_cluster = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False  # This process read the variable when it imported Ray.
    try:
        with variables(settings):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = could_cluster


@contextmanager
def variables(settings: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for the length of the block."""
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def local_ray(num_cpus: int | None = None, address: str | None = None) -> Iterator[None]:
    """Runs the block on a Ray of its own, which ends with it, or on the cluster at `address`.

    A Ray that this process is already connected to is used as it is.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(handling(interrupt))
        # Ray is let finish starting, so that all of it is there to be shut down. It sets signal handlers of
        # its own, which dump a C++ stack, and those end with this block.
        with noting_stops() as stop, waiting("Starting Ray"):
            try:
                _join(address, stack) if address else _start(num_cpus, stack)
            except SystemExit:  # Ray's handler of SIGTERM.
                stop.set()
        if stop.is_set():
            raise KeyboardInterrupt
        yield


@contextmanager
def ray_on_demand(num_cpus: int | None = None) -> Iterator[None]:
    """Is `local_ray` for an algorithm that has no other process. Ray starts only if something calls it.

    Starting and stopping Ray would take longer than a short run does.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(handling(interrupt))
        stack.enter_context(starting_lazily(lambda: stack.enter_context(local_ray(num_cpus))))
        stack.callback(_is_on_demand.reset, _is_on_demand.set(True))
        yield


def ensure_ray() -> None:
    """Starts a confined Ray for the life of this process, where RLlib would start an unconfined one.

    A cluster that Ray would join by itself, such as that of `RAY_ADDRESS`, is left to it.
    """
    if not (ray.is_initialized() or _is_on_demand.get()) and default_cluster_address() in (None, "local"):
        stack = ExitStack()
        _start(None, stack)
        atexit.register(stack.close)


def _join(address: str, stack: ExitStack) -> None:
    try:
        host, _, port = address.rpartition("/")[2].rpartition(":")
        if port.isdigit():  # Ray would retry a dead address for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        # The other nodes get a copy of the user's encoder, algorithm or family.
        sources = outside_sources()
        ray.init(address=address, runtime_env={"py_modules": sources} if sources else None, **QUIET)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    stack.callback(ray.shutdown)


def _start(num_cpus: int | None, stack: ExitStack) -> None:
    place = {}
    usual = os.fsencode(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    if len(usual) > LONGEST_TMPDIR and sys.platform != "win32":  # There, Ray's sockets are no files.
        short = tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True)
        place = {"_temp_dir": stack.enter_context(short)}
    stack.callback(_shut_down)
    with confined():
        # Ray would count the machine's cores, where Slurm or `taskset` may allow only some.
        num_cpus = joblib.cpu_count() if num_cpus is None else num_cpus
        ray.init(address="local", num_cpus=num_cpus, include_dashboard=False, **QUIET, **place)


def _shut_down() -> None:
    """Ray's own shutdown waits for its services, but not for the workers that its raylet started."""
    workers = []
    with suppress(AttributeError, KeyError, psutil.Error):  # Ray may not have got as far as starting.
        [raylet] = ray._private.worker._global_node.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
        workers = psutil.Process(raylet.process.pid).children(recursive=True)
    ray.shutdown(wait_for_processes=True)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    psutil.wait_procs(workers, timeout=2)


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Keeps Ray's notices out of the terminal. Its errors show, but for failed trials, which we list."""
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
