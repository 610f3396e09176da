"""Chooses a run's device, and checks that Ray has the CPUs and GPUs that it asks for."""

import warnings

import ray
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from rllib_parse.core.common_options import TABLE
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.nodes import require_room
from rllib_parse.rllib.workers import worker_bundle
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.resolving import RunSpec
from rllib_parse.utils.errors import InputError, InputWarning
from rllib_parse.utils.ray_internals import has_autoscaler


def claim_resources(config: AlgorithmConfig, options: TrainOptions) -> None:
    """Sets the config's GPUs from what Ray has, and waits for any nodes that the run needs."""
    gpus = gpus_per_learner(options)
    use_gpus(config, options, gpus)
    if not options.workers:
        runner = {"CPU": config.num_cpus_per_env_runner}
        learner = {"GPU": gpus} if gpus else {"CPU": options.threads}
        bundles = [runner] * options.env_runners + [learner] * options.learners
        purpose = f"{options.env_runners} runners and {options.learners} learners"
        require_room(bundles, purpose, options.wait_minutes)
    elif has_autoscaler():  # Training starts with the first workers to come, and the rest join later.
        require_room([worker_bundle(config)], "a worker", options.wait_minutes, copies=options.workers)
    else:
        bundles = [worker_bundle(config)] * options.workers
        require_room(bundles, f"{options.workers} workers", options.wait_minutes)


def gpus_per_learner(options: TrainOptions) -> float:
    """Returns the share of a GPU that each learner gets, or 0 to learn on the CPU.

    If a GPU was asked for and cannot be used, it raises `InputError`. If none was, it falls back to the CPU.
    """
    is_required, learners = options.wants_gpu, options.remote_learners
    if is_required is False or (is_required is None and options.encoder == TABLE):  # Tables stay on the CPU.
        return 0.0
    share = options.gpus_per_learner or 1.0
    if learners:
        available = _available_gpus()
        if available < learners * share:
            if is_required:
                return share  # The cluster may yet grow.
            if available:
                warnings.warn(
                    f"{learners} learners cannot share {available:g} GPUs, so they use CPUs", InputWarning, 2
                )
            return 0.0
        fault = ray.get(ray.remote(num_cpus=0, num_gpus=share)(gpu_fault).remote())
    elif torch.cuda.is_available():
        fault = gpu_fault()
    elif is_required:
        raise InputError(
            "a GPU was asked for, but torch finds none on this machine. Use --device cpu or, for a "
            "cluster's GPU, add --workers 1"
        )
    else:
        return 0.0

    if not fault:
        return share
    if is_required:
        raise InputError(
            f"the GPU cannot be used: {fault}. Install a torch that fits it, or use --device cpu"
        )
    warnings.warn(f"the GPU cannot be used, so learning is on the CPU: {fault}", InputWarning, 2)
    return 0.0


def remote_gpu_layout(spec: RunSpec) -> dict[str, object]:
    """Returns the options that move a run to another node's GPU, if it wants one and this node has none."""
    options = spec.options
    if not options.wants_gpu or options.remote_learners or torch.cuda.is_available():
        return {}
    if options.api_stack == "modelv2":  # That stack learns only in the driver.
        return {"device": "cpu"}
    can_use_workers = issubclass(spec.algorithm_class, ArrayAlgorithm) and not options.env_runners
    return {"workers": 1} if can_use_workers else {"learners": 1}


def _available_gpus() -> float:
    """Returns the cluster's GPUs or, inside a Tune trial, those of its placement group."""
    if group := ray.util.get_current_placement_group():
        return sum(bundle.get("GPU", 0) for bundle in group.bundle_specs)
    return ray.cluster_resources().get("GPU", 0)


def gpu_fault() -> str | None:
    """Returns why this process cannot compute on its GPU, or None if it can.

    It tries a product, since torch also lists cards that its build has no kernels for.
    """
    try:
        square = torch.ones(2, 2, device=torch.device("cuda"))
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        return str(error).strip().partition("\n")[0]
    return None


def use_gpus(config: AlgorithmConfig, options: TrainOptions, gpus: float) -> None:
    """Gives each learner that share of a GPU, or its CPUs if the share is 0."""
    if options.api_stack == "modelv2":
        config.resources(num_gpus=config.num_gpus or gpus)
    else:
        config.learners(num_gpus_per_learner=gpus, num_cpus_per_learner=0 if gpus else options.threads)
