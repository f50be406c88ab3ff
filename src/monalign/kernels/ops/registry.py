"""Registration of torch ops, by the route with the least overhead a call."""

from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("monalign", "DEF")


def define(fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn an annotated function into an op; `fake` takes its arguments and gives empty results."""

    def register(function: Callable[..., Any]) -> Any:
        name = function.__name__.lstrip("_")
        schema = name + torch.library.infer_schema(function, mutates_args=())
        _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
        _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"monalign::{name}", fake, lib=_LIBRARY)
        return getattr(torch.ops.monalign, name).default

    return register


def differentiate(op: Any, save: Callable[..., None]) -> Callable[[Callable[..., Any]], None]:
    """Register the decorated backward formula, with `save(ctx, inputs, output)` as its set-up.

    `torch.library.register_autograd` does the same, but adds some 40 µs to each call.
    """

    def below_autograd(*inputs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*inputs)

    def forward(ctx: Any, *inputs: Any) -> Any:
        save(ctx, inputs, output := below_autograd(*inputs))
        return output

    def register(backward: Callable[..., Any]) -> None:
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        formula: Any = type(op.name(), (torch.autograd.Function,), methods)

        def with_autograd(*inputs: Any) -> Any:
            is_tracked = torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)
            return formula.apply(*inputs) if is_tracked else below_autograd(*inputs)

        _LIBRARY.impl(op, with_autograd, "Autograd")

    return register


def refuse_second_derivative(name: str) -> None:
    """For a backward formula that autograd cannot differentiate, rather than give it zeros."""
    if torch.is_grad_enabled():
        raise NotImplementedError(
            f"{name} has no second derivative, so create_graph must be False."
        )


def size_or_symbol(size: int | None) -> Any:
    """In a fake: the size if it was given, else a symbol for one that depends on the data."""
    return torch.library.get_ctx().new_dynamic_size() if size is None else size


def result_type(*tensors: torch.Tensor) -> torch.dtype:
    return torch.float64 if any(each.dtype is torch.float64 for each in tensors) else torch.float32


def detached(tensor: torch.Tensor) -> torch.Tensor:
    """For an op without a gradient."""
    return tensor.detach() if tensor.requires_grad else tensor
