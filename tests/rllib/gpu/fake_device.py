"""A stand-in for a GPU, which takes the product's GPU branches, refuses mixed devices, and counts transfers.

Importing it changes torch for the life of the process. It cannot see what only CUDA has: its kernels, its
memory, NCCL and speed. Nor does it reach remote learners.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("fake")
torch._C._set_only_lift_cpu_tensors(True)  # So that torch.tensor(..., device=) is a copy that we see.

DEVICE, CPU = torch.device("fake:0"), torch.device("cpu")
COPIES = {"_to_copy", "copy_"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# The host needs these results, or their sizes, before it can go on.
WAITING = {"_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2", "is_nonzero", "bincount"}
RECURRENCES = ("rnn_tanh", "gru", "lstm")

# Kernels, uploads, waits and recurrences. Also echoes, which are waits for what the host had just sent, and
# serial sums, where the gradient of `table[index]` adds to a row twice, which CUDA does one use at a time.
COUNTS = Counter()
_current_call = [object()]


class Fake(torch.Tensor):
    """It holds a real tensor. `sent_in` is the counted call whose uploads alone it was made from, if any."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held, sent_in=None):
        self = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        self.held, self.sent_in = held, sent_in
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _dispatch(op, args, kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert fake:0 device type tensor to numpy. Use Tensor.cpu() first")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.detach().cpu().tolist()

    def __deepcopy__(self, memo):
        copied = memo[id(self)] = Fake(self.held.clone()).requires_grad_(self.requires_grad)
        copied._is_param = isinstance(self, torch.nn.Parameter)
        return copied

    def __repr__(self):
        return f"Fake({self.held})"


class _EveryOp(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _dispatch(op, args, kwargs or {})


def _tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for element in value for tensor in _tensors_in(element)]
    return [value] if isinstance(value, torch.Tensor) else []


def _mapped(convert, value):
    """Torch's own tree_map would take most of these tests' time."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)([_mapped(convert, element) for element in value])
    return convert(value) if isinstance(value, torch.Tensor) else value


def _held(tensor):
    return tensor.held if isinstance(tensor, Fake) else tensor


def _dispatch(op, args, kwargs):
    name, target = op.overloadpacket.__name__, kwargs.get("device")
    tensors = _tensors_in([args, *kwargs.values()])
    fakes, hosts = (
        [tensor for tensor in tensors if isinstance(tensor, Fake) == side] for side in (True, False)
    )
    stays = isinstance(args[0], Fake) if name == "copy_" else target.type == "fake" if target else bool(fakes)
    if not (fakes or stays):
        return op(*args, **kwargs)

    if name in COPIES:
        cost = Counter(["waits" if not stays else "uploads" if hosts else "kernels"])
    else:
        cost = _cost(op, args, kwargs, hosts)
    is_sent = all(fake.sent_in is _current_call[0] for fake in fakes) and bool(fakes or cost["uploads"])
    COUNTS.update(cost, echoes=cost["waits"] * is_sent)

    held_kwargs = {name: _mapped(_held, value) for name, value in kwargs.items()}
    result = op(*_mapped(_held, args), **held_kwargs | ({"device": CPU} if target else {}))
    if torch.Tag.inplace_view in op.tags:  # Such as squeeze_, which the wrapper's shape must follow.
        with torch.utils._mode_utils.no_dispatch(), torch._C._PreserveDispatchKeyGuard():
            torch._C._set_meta_in_tls_dispatch_include(True)
            op(*args, **kwargs)
    changed = {id(fake.held): fake for fake in fakes} if op._schema.is_mutable else {}

    def wrapped(held):
        fake = changed[id(held)] if id(held) in changed else Fake(held)
        fake.sent_in = _current_call[0] if is_sent else None
        return fake

    return _mapped(wrapped, result) if stays else result


def _cost(op, args, kwargs, hosts):
    """As on CUDA, the only host tensors allowed are single numbers, and indices, which are then uploaded."""
    name = op.overloadpacket.__name__
    indices = [index for index in args[1] if index is not None] if name in INDEXING else []
    sent = [index for index in indices if isinstance(args[0], Fake) and not isinstance(index, Fake)]
    writes_to_host = op._schema.is_mutable and any(args[0] is host for host in hosts)
    if writes_to_host or any(host.dim() and not any(host is index for index in sent) for host in hosts):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")
    waits = (
        name in WAITING
        or any(index.dtype == torch.bool for index in indices)
        or (name == "repeat_interleave" and kwargs.get("output_size") is None)
    )
    accumulates = name.strip("_").startswith("index_put") and len(args) > 3 and args[3]
    is_serial = accumulates and _has_repeats([_held(index) for index in indices])
    return Counter(
        kernels=int(not op.is_view), uploads=len(sent), waits=int(waits), serial_sums=int(is_serial)
    )


def _has_repeats(indices):
    places = torch.stack(torch.broadcast_tensors(*indices)).flatten(1)
    return places.unique(dim=1).shape != places.shape


class _Crossing(torch.autograd.Function):
    """Wraps or unwraps a tensor, with no transfer."""

    @staticmethod
    def forward(context, tensor):
        return tensor.held.clone() if isinstance(tensor, Fake) else Fake(tensor.clone())

    @staticmethod
    def backward(context, gradient):
        return _Crossing.forward(context, gradient)


def _as_one_kernel(recurrence):
    """cuDNN runs a whole packed batch in one call. It wants the sizes on the host, and all else with it."""

    def fused(rows, sizes, *tensors, **settings):
        if not isinstance(rows, Fake):
            return recurrence(rows, sizes, *tensors, **settings)
        assert sizes.is_cpu and all(isinstance(tensor, Fake) for tensor in _tensors_in(tensors))
        COUNTS.update(["kernels", "recurrences"])
        rows, *tensors = _mapped(_Crossing.apply, (rows, *tensors))
        return tuple(map(_Crossing.apply, recurrence(rows, sizes, *tensors, **settings)))

    return fused


class _Patched:
    """A module with a few attributes replaced."""

    def __init__(self, module, **replaced):
        vars(self).update(replaced, module=module)

    def __getattr__(self, name):
        return getattr(self.module, name)


@contextmanager
def fake_gpu():
    """Inside it, the product and RLlib find one GPU."""
    cuda = _Patched(torch.cuda, is_available=lambda: True, device_count=lambda: 1, device=nullcontext)
    seen = _Patched(torch, cuda=cuda, device=lambda name: torch.device(str(name).replace("cuda", "fake")))
    choosers = ["policy.torch_policy", "policy.torch_policy_v2", "evaluation.rollout_worker"]
    replaced = {
        "rllib_parse.runs.resources.torch": seen,
        **{f"ray.rllib.{module}.torch": seen for module in choosers},
        "ray.rllib.core.learner.torch.torch_learner.get_device": lambda _, gpus=1: DEVICE if gpus else CPU,
        **{f"torch.{name}": _as_one_kernel(getattr(torch, name)) for name in RECURRENCES},
    }
    with ExitStack() as stack:
        for name, replacement in replaced.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(_EveryOp())
        yield


@contextmanager
def counting(owner, name):
    """Gives a list, which gains the counts of each call of that method."""
    method, calls = getattr(owner, name), []

    def counted(*args, **kwargs):
        before, _current_call[0] = COUNTS.copy(), object()
        result = method(*args, **kwargs)
        calls.append(COUNTS - before)
        return result

    with mock.patch.object(owner, name, counted):
        yield calls
