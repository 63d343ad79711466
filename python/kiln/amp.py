"""Routes PyTorch's mul, atan2, cat, add_ and exp_ to Kiln's, which follow the mixed-precision rules of Apex AMP."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from kiln import _mixed_precision as ours

__all__ = ["Handle", "init"]

_MAX_RANK = 8


def _is_ours(tensors: Sequence[Any]) -> bool:
    return all(
        isinstance(tensor, Tensor)
        and not _is_subclass(tensor)
        and tensor.dtype in (torch.float16, torch.bfloat16, torch.float32)
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and tensor.dim() <= _MAX_RANK
        and tensor.device.type in ("cpu", "cuda")
        and tensor.device == tensors[0].device
        for tensor in tensors
    )


def _is_subclass(tensor: Tensor) -> bool:
    """Such as a distributed tensor, which knows PyTorch's operators and not Kiln's."""
    return type(tensor) not in (Tensor, torch.nn.Parameter)


def _mul(input: Any, other: Any) -> Tensor | None:
    return ours.mul(input, other) if _is_ours((input, other)) else None


def _atan2(input: Any, other: Any) -> Tensor | None:
    return ours.atan2(input, other) if _is_ours((input, other)) else None


def _cat(tensors: Any, dim: Any = 0) -> Tensor | None:
    is_ours = isinstance(dim, int) and len(tensors) > 0 and _is_ours(tensors)
    return ours.cat(tensors, dim) if is_ours else None


def _add(input: Any, other: Any, alpha: Any = 1) -> Tensor | None:
    return ours.add_(input, other, alpha) if isinstance(alpha, int | float) and _is_ours((input, other)) else None


def _exp(input: Any) -> Tensor | None:
    return ours.exp_(input) if _is_ours((input,)) else None


# Each gives None for a call that stays with PyTorch, and comes with the keywords that it knows.
_ROUTES: dict[Any, tuple[Callable[..., Tensor | None], tuple[str, ...]]] = {
    torch.mul: (_mul, ("input", "other")),
    Tensor.mul: (_mul, ("other",)),
    Tensor.__mul__: (_mul, ()),
    torch.atan2: (_atan2, ("input", "other")),
    Tensor.atan2: (_atan2, ("other",)),
    torch.cat: (_cat, ("tensors", "dim")),
    Tensor.add_: (_add, ("other", "alpha")),
    Tensor.__iadd__: (_add, ()),
    torch.exp_: (_exp, ("input",)),
    Tensor.exp_: (_exp, ()),
}


def _is_in_selective_checkpoint() -> bool:
    """It replays results by operator, in a pass that is not routed, so both passes must call the same operators."""
    if torch.compiler.is_dynamo_compiling():
        return False
    return any(type(mode).__module__ == "torch.utils.checkpoint" for mode in _get_current_dispatch_mode_stack())


class _Mode(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _ROUTES and not _is_in_selective_checkpoint():
            route, keywords = _ROUTES[func]
            if len(args) <= 2 and all(keyword in keywords for keyword in kwargs):
                result = route(*args, **kwargs)
                if result is not None:
                    return result
        return func(*args, **kwargs)


class Handle:
    """Keeps the routes in force, on the thread that made it, until its `with` block ends or `_deactivate()`."""

    def __init__(self, enabled: bool) -> None:
        self._mode = _Mode() if enabled else None
        if self._mode is not None:
            torch._C._push_on_torch_function_stack(self._mode)

    def is_active(self) -> bool:
        return self._mode is not None

    def _deactivate(self) -> None:
        """Other modes may have been entered since, and they stay."""
        if self._mode is None:
            return
        modes = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
        for mode in reversed(modes):
            if mode is not self._mode:
                torch._C._push_on_torch_function_stack(mode)
        if not any(mode is self._mode for mode in modes):
            raise RuntimeError("amp: a handle must be deactivated on the thread that called init()")
        self._mode = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._deactivate()


def init(enabled: bool = True) -> Handle:
    """Starts the routing, unless `enabled` is false. Other dtypes, Python scalars and other keywords are left alone."""
    return Handle(enabled)
