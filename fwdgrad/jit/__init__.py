"""The compiler, in five stages.

1. `record` runs the function once, and `lower` turns each primitive into nodes of a `graph`.
   `staging` and `control` make Python's loops and branches regions of it.
2. `simplify` rewrites nodes as they are made.
3. `fuse` gathers them into kernels, and `loops` gives each kernel its loop nest. `nests` does so
   inside regions.
4. `render` writes those as C, and `cuda` as CUDA, from the same `statements`.
5. `build` compiles and caches that, and `native` runs it. Without a compiler, `replay` does.
   `device` compiles and runs the CUDA. Both go through `steps`, with `python_calls` between kernels.

`function` is the front: it keeps the recorded `paths` for each signature of the `arguments`, and
loads the rest on use. `formulas` puts the first two stages to work for eager calls on a GPU.
"""

from ..numpy.kernels import fusing
from ..rule_types import Function


@fusing.compilers.append
def _compile_formula(formula: Function, signature: fusing.Signature) -> Function | None:
    from .formulas import compiled

    return compiled(formula, signature)
