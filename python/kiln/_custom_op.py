"""Makes a PyTorch operator of a Python function that allocates its results and calls C++ to fill them."""

import functools
import inspect
import numbers
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad, profiler
from torch.compiler import is_dynamo_compiling

from kiln import _autograd, _native
from kiln._autograd import Arguments

P = ParamSpec("P")
R = TypeVar("R")

# Looked up once, since each call asks.
_has_function_mode = torch._C._is_torch_function_mode_enabled
_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_transform = torch._C._are_functorch_transforms_active
_is_tracing = torch._C._is_tracing
_is_grad_enabled = torch.is_grad_enabled
_has_autocast = torch._C._is_any_autocast_enabled
_is_alias_of = torch._C._is_alias_of  # type: ignore[attr-defined]

# What a parameter of each type in a schema takes. The dispatcher alone would read a tensor as a number.
_SCALAR_TYPES: dict[str, tuple[type, ...]] = {
    "int": (numbers.Integral, torch.SymInt),
    "float": (numbers.Real, torch.SymInt, torch.SymFloat),
    "bool": (bool, torch.SymBool),
    "str": (str,),
    "ScalarType": (torch.dtype,),
}

_AUTOCAST_KEYS = torch.DispatchKeySet(torch.DispatchKey.AutocastCPU).add(torch.DispatchKey.AutocastCUDA)

# A library's operators go when it does.
_libraries: dict[str, torch.library.Library] = {}


class _Caller(threading.local):
    """Whether the operator was reached through its Python function, and not from a traced graph."""

    is_function = False


_caller = _Caller()


def _is_observed() -> bool:
    """Whether anything on this thread expects to see operators pass through the dispatcher."""
    return bool(
        _has_function_mode()
        or _dispatch_modes()
        or _has_transform()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
    )


def _tensors_in(arguments: Sequence[Any]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _tensors_in(argument)


def _apart_from(targets: list[Tensor], argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return [_apart_from(targets, item) for item in argument]
    is_alias = isinstance(argument, Tensor) and any(_is_alias_of(argument, target) for target in targets)
    return argument.clone() if is_alias else argument


def _autocast(argument: Any) -> Any:
    """As PyTorch casts the operands of a product, except that a float8 tensor stays as narrow as it is."""
    if isinstance(argument, list | tuple):
        return [_autocast(item) for item in argument]
    if not isinstance(argument, Tensor) or argument.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        return argument
    kind = argument.device.type
    is_cast = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
    return argument.to(torch.get_autocast_dtype(kind)) if is_cast else argument


class CustomOp(Generic[P, R]):
    """What `custom_op` gives. A call that nothing observes skips the dispatcher, which costs more than a launch."""

    def __init__(
        self,
        name: str,
        body: Callable[P, R],
        mutates_args: Sequence[str],
        differentiable: bool,
        autocast_args: Sequence[str],
        tags: Sequence[Any],
    ) -> None:
        functools.update_wrapper(self, body)
        namespace, _, self._name = name.partition("::")
        if not (namespace.isidentifier() and self._name.isidentifier()):
            raise ValueError(f"custom_op: the name must have the form namespace::name, and is {name!r}")
        self._body: Callable[..., Any] = body
        self._run: Callable[..., Any] = self._run_and_count if mutates_args else body
        self._differentiable = differentiable
        self._signature = inspect.signature(body)
        parameters = list(self._signature.parameters.values())
        if any(parameter.kind != parameter.POSITIONAL_OR_KEYWORD for parameter in parameters):
            raise TypeError(f"custom_op: each parameter of {name} must be usable both by position and by keyword")
        self._count = len(parameters)
        self._required = sum(parameter.default is parameter.empty for parameter in parameters)
        self._defaults = tuple(parameter.default for parameter in parameters)
        self._rest_after = {given: self._defaults[given:] for given in range(self._required, self._count + 1)}
        self._positions = {parameter.name: at for at, parameter in enumerate(parameters)}

        if isinstance(mutates_args, str):
            raise TypeError(f"custom_op: mutates_args must be a list of parameters' names, and is {mutates_args!r}")
        schema = torch.library.infer_schema(body, mutates_args=mutates_args)
        self._mutated = [self._positions[argument] for argument in mutates_args]
        if not set(autocast_args) <= self._positions.keys() - set(mutates_args):
            raise ValueError(f"custom_op: autocast_args must name parameters of {name} that it does not change")
        self._cast = {self._positions[argument] for argument in autocast_args}
        if namespace not in _libraries:
            _libraries[namespace] = torch.library.Library(namespace, "FRAGMENT")
        library: Any = _libraries[namespace]
        library.define(self._name + schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides, *tags))
        library.impl(self._name, self._run_dispatched if mutates_args else self._run, "CompositeExplicitAutograd")
        library.impl(self._name, self._run_with_autograd, "Autograd")
        for key in ("AutocastCPU", "AutocastCUDA") if autocast_args else ():
            library.impl(self._name, self._run_with_autocast, key)
        torch.library.register_fake(name, self._run_dry, lib=library)
        self.op = getattr(getattr(torch.ops, namespace), self._name).default

        kinds = [(at, each.name, str(each.type)) for at, each in enumerate(self.op._schema.arguments)]
        tensors = [(at, f"{self._name}: {n}", "List" in k, "Optional" in k) for at, n, k in kinds if "Tensor" in k]
        self._survey = _native.Survey(tensors).of
        types = [(at, each.name, str(each.real_type)) for at, each in enumerate(self.op._schema.arguments)]
        self._scalars = [(at, n, _SCALAR_TYPES[kind]) for at, n, kind in types if kind in _SCALAR_TYPES]
        self._formula = _autograd.Formula(self._name, [at for at, _, is_list, _ in tensors if is_list])
        self._record = _autograd.recorder(self._formula)
        self._gives_list = schema.endswith("-> Tensor[]")

    def register_autograd(
        self, backward: _autograd.Backward, *, setup_context: _autograd.SetupContext | None = None
    ) -> None:
        """As `torch.library.register_autograd`.

        An operator that changes its first argument and returns nothing can have a gradient too: that argument then
        counts as its result.
        """
        if self._mutated and (self._mutated != [0] or self.op._schema.returns or 0 in self._formula.list_positions):
            raise ValueError(f"{self._name}: for a gradient, it must change only its first tensor, and return nothing")
        self._formula.mutates_first = bool(self._mutated)
        self._formula.backward, self._formula.setup_context = backward, setup_context

    def __reduce__(self) -> str:
        """It is copied and pickled by name, like a function, so that a module which holds it can be."""
        return self._body.__qualname__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        if is_dynamo_compiling():
            result = self.op(*args, **kwargs)
            return result
        rest = self._rest_after.get(len(args))
        arguments = self._complete(args, kwargs) if kwargs or rest is None else args + rest
        if self._cast and _has_autocast():
            arguments = self._with_casts(arguments)
        found = self._survey(arguments)
        if found & _native.SPECIAL or _is_observed():
            self._refuse_unsupported(arguments)
            outer, _caller.is_function = _caller.is_function, True
            try:
                result = self.op(*arguments)
            finally:
                _caller.is_function = outer
        elif found and _is_grad_enabled():
            result = self._run_recorded(self._run, arguments)
        else:
            result = self._run(*arguments)
        return result

    def _complete(self, args: Arguments, kwargs: dict[str, Any]) -> Arguments:
        """Every argument, by position. `Signature.bind` is slow, so it only words the errors."""
        values = [*args, *self._defaults[len(args) :]]
        is_valid = len(args) <= self._count
        for name, value in kwargs.items():
            at = self._positions.get(name, -1)
            is_valid = is_valid and at >= len(args)
            values[at] = value
        if not is_valid or any(value is inspect.Parameter.empty for value in values[len(args) : self._required]):
            try:
                self._signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{self._name}: {error}") from None
        return tuple(values)

    def _targets(self, arguments: Arguments) -> list[Tensor]:
        return list(_tensors_in([arguments[at] for at in self._mutated if at < len(arguments)]))

    def _with_casts(self, arguments: Arguments) -> Arguments:
        return tuple(_autocast(argument) if at in self._cast else argument for at, argument in enumerate(arguments))

    def _refuse_unsupported(self, arguments: Arguments) -> None:
        for tensor in _tensors_in(arguments):
            if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
                raise TypeError(f"{self._name}: the tensors must be dense, not sparse, nested or quantized")
        for at, name, types in self._scalars:
            if not isinstance(arguments[at], types):
                raise TypeError(f"{self._name}: {name} cannot be of type {type(arguments[at]).__name__}")
        if any(target.is_neg() for target in self._targets(arguments)):
            raise ValueError(f"{self._name}: a lazily negated view cannot be changed in place; call resolve_neg()")

    def _run_and_count(self, *arguments: Any) -> Any:
        result = self._body(*arguments)
        torch._C._increment_version(self._targets(arguments))
        return result

    def _run_dispatched(self, *arguments: Any) -> Any:
        # Inductor drops clones, and then changes in place a tensor that the operator also reads. A graph means that
        # the reading comes first.
        if not _caller.is_function:
            targets = self._targets(arguments)
            arguments = tuple(x if at in self._mutated else _apart_from(targets, x) for at, x in enumerate(arguments))
        return self._run(*arguments)

    def _run_dry(self, *arguments: Any) -> Any:
        # One meta tensor among real ones leads here, where nothing would be computed.
        devices = sorted({str(tensor.device) for tensor in _tensors_in(arguments)})
        if len(devices) > 1:
            raise ValueError(f"{self._name}: the tensors must be on one device, and are on {' and '.join(devices)}")
        outer = _native.set_dry_run(True)
        try:
            return self._body(*arguments)
        finally:
            _native.set_dry_run(outer)

    def _run_below_autograd(self, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = self.op(*arguments)
        if self._mutated:  # A wrapper, such as a functional tensor, has a version of its own.
            torch._C._increment_version(self._targets(arguments))
        return result

    def _change_for_autograd(self, *arguments: Any) -> None:
        # A Function's forward runs with gradients off. torch.compile would take a change made so, to an input of its
        # graph, for one that the user hid from autograd, and leave it out of the gradient.
        with torch.enable_grad():
            self._run_below_autograd(*arguments)

    def _run_with_autocast(self, *arguments: Any) -> Any:
        arguments = self._with_casts(arguments)
        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS):
            return self.op(*arguments)

    def _run_with_autograd(self, *args: Any) -> Any:
        arguments = self._complete(args, {})
        tensors = list(_tensors_in(arguments))
        if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
            raise NotImplementedError(f"{self._name} has no forward-mode gradient")
        if _is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            run = self._change_for_autograd if self._formula.mutates_first else self._run_below_autograd
            return self._run_recorded(run, arguments)
        return self._run_below_autograd(*arguments)

    def _run_recorded(self, run: Callable[..., Any], arguments: Arguments) -> Any:
        if self._formula.mutates_first:
            _autograd.refuse_untrackable(self._name, arguments[0])
            if any(map(Tensor.is_inference, _tensors_in(arguments))):
                _autograd.refuse_inference_tensors(self._formula, arguments)
            self._record(run, arguments)
            return None
        if self._mutated and (self._differentiable or any(t.requires_grad for t in self._targets(arguments))):
            raise RuntimeError(f"{self._name} has no gradient; detach its arguments, or call it under torch.no_grad()")
        if not self._differentiable:
            with torch.no_grad():
                return run(*arguments)
        result = self._record(run, arguments)
        return list(result) if self._gives_list else result


def custom_op(
    name: str,
    *,
    mutates_args: Sequence[str] = (),
    differentiable: bool = True,
    autocast_args: Sequence[str] = (),
    tags: Sequence[torch.Tag] = (),
) -> Callable[[Callable[P, R]], CustomOp[P, R]]:
    """Registers the decorated function, whose annotations give the schema, as the operator "namespace::name".

    The function allocates its results with PyTorch, and has them filled by functions from `kiln.load`. It serves for
    fake tensors too, since those functions then do nothing. Without `differentiable`, its results never require grad.
    Under `torch.autocast`, the tensors that `autocast_args` names are first cast to its dtype.
    """
    return lambda body: CustomOp(name, body, mutates_args, differentiable, autocast_args, tags)
