"""A linear layer that holds its weight in NVFP4."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from kiln._nvfp4 import nvfp4_linear, nvfp4_quantize

# The names of the codes, the scales and the global scale, by `global_multiplies`: compressed-tensors' and ModelOpt's.
# Since they differ, a state of one kind cannot be loaded into a layer of the other.
WEIGHT_NAMES = {
    False: ("weight_packed", "weight_scale", "weight_global_scale"),
    True: ("weight", "weight_scale", "weight_scale_2"),
}


class NVFP4Linear(nn.Module):
    """`torch.nn.Linear` on `nvfp4_linear`. The weight is three buffers, which start as zero; `dtype` is the bias's."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        global_multiplies: bool = False,
    ) -> None:
        super().__init__()
        if in_features % 16 != 0:
            raise ValueError(f"NVFP4Linear: in_features must be a multiple of 16, and is {in_features}")
        self.in_features, self.out_features, self.global_multiplies = in_features, out_features, global_multiplies
        self._set_weight(
            torch.zeros(out_features, in_features // 2, dtype=torch.uint8, device=device),
            torch.zeros(out_features, in_features // 16, dtype=torch.float8_e4m3fn, device=device),
            torch.ones((), dtype=torch.float32, device=device),
        )
        self.bias: nn.Parameter | None
        zeros = nn.Parameter(torch.zeros(out_features, dtype=dtype, device=device)) if bias else None
        self.register_parameter("bias", zeros)

    @classmethod
    def from_linear(cls, linear: nn.Linear) -> Self:
        """With the weight of `linear` quantized by `nvfp4_quantize`, and the very same bias."""
        if not isinstance(linear, nn.Linear):
            raise TypeError(f"NVFP4Linear.from_linear needs a torch.nn.Linear, and was given {type(linear).__name__}")
        # The global scale is rounded to the weight's dtype, and in float16 that of an ordinary weight overflows.
        weight = linear.weight.detach().float() if linear.weight.dtype == torch.float16 else linear.weight
        return cls._in_place_of(linear, nvfp4_quantize(weight), global_multiplies=False)

    @classmethod
    def _in_place_of(cls, linear: nn.Linear, weight: tuple[Tensor, Tensor, Tensor], global_multiplies: bool) -> Self:
        layer = cls(linear.in_features, linear.out_features, False, "meta", global_multiplies=global_multiplies)
        layer._set_weight(*weight)
        layer.bias = linear.bias
        return layer.train(linear.training)

    def _set_weight(self, packed: Tensor, scale: Tensor, global_scale: Tensor) -> None:
        tensors = packed, scale, global_scale.reshape(() if self.global_multiplies else (1,))
        for name, tensor in zip(WEIGHT_NAMES[self.global_multiplies], tensors, strict=True):
            self.register_buffer(name, tensor)

    def quantized_weight(self) -> tuple[Tensor, Tensor, Tensor]:
        """`(packed, scale, global_scale)`."""
        packed, scale, global_scale = WEIGHT_NAMES[self.global_multiplies]
        buffers: dict[str, Any] = self._buffers
        return buffers[packed], buffers[scale], buffers[global_scale]

    def forward(self, input: Tensor) -> Tensor:
        return nvfp4_linear(input, *self.quantized_weight(), self.bias, self.global_multiplies)

    def __getattr__(self, name: str) -> Any:
        if name == "weight" and not self.global_multiplies:
            raise AttributeError(
                "NVFP4Linear has no dense weight; a model that reads one needs the checkpoint of `kiln dequantize`"
            )
        return super().__getattr__(name)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, global_multiplies={self.global_multiplies}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`to`, `half` and the like come here. They convert floats, so they are shown the weight as integers."""
        weight = self.quantized_weight()

        def keeping_the_bits(tensor: Tensor) -> Tensor:
            if not any(tensor is part for part in weight):
                return fn(tensor)
            bits = tensor.view(torch.uint8 if tensor.element_size() == 1 else torch.int32)
            moved = fn(bits)
            if moved is bits or moved.dtype != bits.dtype:  # `type` converts integers too.
                return tensor.to(moved.device)
            return moved.view(tensor.dtype)

        super()._apply(keeping_the_bits, recurse)  # type: ignore[no-untyped-call]
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """PyTorch would convert a tensor of another dtype, and so hide that it is damaged or of another format."""
        errors: list[str] = arguments[-1]
        before = len(errors)
        for name, own in zip(WEIGHT_NAMES[self.global_multiplies], self.quantized_weight(), strict=True):
            given = state_dict.get(prefix + name)
            if isinstance(given, Tensor) and given.dtype != own.dtype:
                errors.append(f"{prefix}{name} must be {own.dtype}, and is {given.dtype}; do not convert it")
        if len(errors) == before:
            super()._load_from_state_dict(state_dict, prefix, *arguments)
