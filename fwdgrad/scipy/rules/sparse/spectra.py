"""A few eigenvalues of a Hermitian sparse matrix.

Their derivatives come from the dense matrix. Only its whole spectrum shows whether one is repeated.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg as dense_linalg
from scipy import sparse
from scipy.sparse import linalg

from fwdgrad.core import detach
from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.dispatch import dispatch
from fwdgrad.numpy.rules.degeneracy import column_dots
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.numpy.signatures import Parameters

from ..refusals import call_or_refuse, constants, def_refused
from .matrices import is_traced
from .methods import refuse
from .solves import is_matrix, square

_MOST_ROWS = 3000
_FIX = "Use scipy.linalg.eigh on a dense array"


def _positions(wanted: Array, spectrum: Array) -> Array:
    """The nearest eigenvalues, but none of them twice."""
    steps, ranks = np.arange(len(wanted)), np.argsort(np.argsort(wanted))
    nearest = np.argmin(np.abs(np.sort(wanted)[:, None] - spectrum), 1)
    lowest = np.minimum(np.maximum.accumulate(nearest - steps), len(spectrum) - len(wanted))
    return (lowest + steps)[ranks]


def _dense_twin(ans: Any, *matrices: Array) -> Any:
    try:
        w, v = dispatch(dense_linalg.eigh, matrices, {})
    except np.linalg.LinAlgError:
        refuse("scipy.sparse.linalg.eigsh with a singular M", "Condense the massless rows away")
    if not isinstance(ans, tuple):
        return w[_positions(ans, detach(w))]
    positions = _positions(ans[0], detach(w))
    overlap = column_dots(ans[1], detach(v[:, positions]))
    return w[positions], v[:, positions] * np.sign(np.where(overlap == 0, 1, overlap))


@replaces(linalg.eigsh)
def _eigsh(*args: object, **kwargs: object) -> Any:
    options = Parameters(linalg.eigsh).by_name(args, kwargs)
    given = [x for x in (options.pop("A"), options.pop("M", None)) if x is not None]
    what = f"scipy.sparse.linalg.eigsh, except for real matrices of up to {_MOST_ROWS} rows"
    is_covered = all(
        is_matrix(x) and x.shape[0] <= _MOST_ROWS and x.dtype.kind != "c" for x in given
    )
    if not (is_covered and is_traced(given) and options.get("mode", "normal") == "normal"):
        return call_or_refuse(linalg.eigsh, args, kwargs, what, _FIX)
    options = constants("an option of scipy.sparse.linalg.eigsh", _FIX, options)

    def value(*matrices: Array) -> Any:
        return linalg.eigsh(**dict(zip("AM", map(sparse.csc_array, matrices))), **options)

    return wrapped(twinned(value, _dense_twin)(*[opened(square(x).toarray()) for x in given]))


def_refused(linalg, "eigs lobpcg svds", "Use scipy.linalg on a dense array")
