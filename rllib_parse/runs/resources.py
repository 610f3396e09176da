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
from rllib_parse.runs.resolving import algorithm_named
from rllib_parse.utils.errors import InputError, InputWarning
from rllib_parse.utils.ray_internals import has_autoscaler


def claim_resources(config: AlgorithmConfig, options: TrainOptions) -> None:
    """Settles the use of GPUs on the running Ray, and waits for any nodes that the run needs."""
    gpus = settled_gpus(options)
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


def settled_gpus(options: TrainOptions) -> float:
    """The GPUs for each learner. One that was asked for must work, and one that was not is only a bonus."""
    wanted, learners = options.wants_gpu, options.remote_learners
    if wanted is False or (wanted is None and options.encoder == TABLE):  # A table stays on the host.
        return 0.0
    share, present = options.gpus_per_learner or 1.0, _gpus_in_reach() if learners else 0
    if not learners and not torch.cuda.is_available():
        if wanted:
            raise InputError(
                "a GPU was asked for, but torch finds none on this machine. Use --device cpu or, for a "
                "cluster's GPU, add --workers 1"
            )
        return 0.0
    if present < learners * share:
        if present and not wanted:
            warnings.warn(
                f"{learners} learners cannot share {present:g} GPUs, so they use CPUs", InputWarning, 2
            )
        return share if wanted else 0.0  # The cluster may yet grow.
    fault = ray.get(ray.remote(num_cpus=0, num_gpus=share)(gpu_fault).remote()) if learners else gpu_fault()
    if fault and wanted:
        raise InputError(
            f"the GPU cannot be used: {fault}. Install a torch that fits it, or use --device cpu"
        )
    if fault:
        warnings.warn(f"the GPU cannot be used, so learning is on the CPU: {fault}", InputWarning, 2)
    return 0.0 if fault else share


def remote_gpu_layout(options: TrainOptions) -> dict[str, object]:
    """Returns the options that move a run to another node's GPU, if it wants one and this node has none."""
    if not options.wants_gpu or options.remote_learners or torch.cuda.is_available():
        return {}
    if options.api_stack == "modelv2":  # It learns only in the driver.
        return {"device": "cpu"}
    has_workers = issubclass(algorithm_named(options.algo), ArrayAlgorithm) and not options.env_runners
    return {"workers": 1} if has_workers else {"learners": 1}


def _gpus_in_reach() -> float:
    """A Tune trial can use only what was set aside for it."""
    if group := ray.util.get_current_placement_group():
        return sum(bundle.get("GPU", 0) for bundle in group.bundle_specs)
    return ray.cluster_resources().get("GPU", 0)


def gpu_fault() -> str | None:
    """Why this process cannot compute on its GPU. Torch lists cards that its build has no kernels for."""
    try:
        square = torch.ones(2, 2, device=torch.device("cuda"))
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        return str(error).strip().partition("\n")[0]
    return None


def use_gpus(config: AlgorithmConfig, options: TrainOptions, gpus: float) -> None:
    if options.api_stack == "modelv2":
        config.resources(num_gpus=config.num_gpus or gpus)
    else:
        config.learners(num_gpus_per_learner=gpus, num_cpus_per_learner=0 if gpus else options.threads)
