"""Giving a primitive a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ...rule_types import Function
from ...tracer import Primitive


def kernel_of(op: Primitive) -> Callable[[Function], Function]:
    """From now on, ``kernel(otherwise, *args, **kwargs)`` computes the values of ``op``."""

    def attach(kernel: Function) -> Function:
        op.kernel = functools.partial(kernel, op.kernel)
        return kernel

    return attach
