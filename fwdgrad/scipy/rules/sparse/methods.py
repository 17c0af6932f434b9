"""The methods of a matrix with traced entries that need only its other methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from fwdgrad.errors import refusal
from fwdgrad.numpy.arrays import Array, Shape

from .storage import Matrix


def refuse(what: str, fix: str = "Use a dense array, from .toarray()") -> NoReturn:
    raise refusal(what, fix)


class DerivedMethods:
    """`TracedSparse` has the members that are only declared here."""

    like: Matrix
    rows: Array
    columns: Array
    shape: Shape
    with_entries: Callable[[Array], Self]
    summed: Callable[[Matrix], Self]
    transpose: Callable[..., Self]
    _operation: Callable[[str, object, object], Any]

    @property
    def entries(self) -> Array:
        raise NotImplementedError

    dtype = property(lambda self: self.entries.dtype)
    nnz = size = property(lambda self: len(self.rows))
    T = property(lambda self: self.transpose())
    real = property(lambda self: self.with_entries(self.entries.real))
    imag = property(lambda self: self.with_entries(self.entries.imag))

    def conjugate(self, copy: bool = True) -> Self:
        return self.with_entries(np.conj(self.entries))

    conj = conjugate

    def getH(self) -> Self:
        return self.conj().transpose()

    def power(self, n: float, dtype: DTypeLike | None = None) -> Self:
        if n == 0:
            raise NotImplementedError("The power 0 would make the matrix dense.")
        whole = self.summed(self.like)
        return whole.with_entries(whole.entries.astype(dtype or self.dtype) ** n)

    def nonzero(self) -> tuple[Array, Array]:
        (on,) = np.nonzero(self.entries)
        return self.rows[on], self.columns[on]

    def count_nonzero(self, axis: int | None = None) -> int | Array:
        places = self.summed(self.like).nonzero()
        if axis is None:
            return len(places[0])
        return np.bincount(places[1 - axis % 2], minlength=self.shape[1 - axis % 2])

    def _deduped_data(self) -> Array:
        """SciPy's own ``norm`` asks for this."""
        return self.summed(self.like).entries

    def dot(self, other: object) -> Any:
        return self * other if np.isscalar(other) else self @ other

    def __neg__(self) -> Self:
        return self.with_entries(-self.entries)

    def __abs__(self) -> Self:
        whole = self.summed(self.like)
        return whole.with_entries(abs(whole.entries))

    def __bool__(self) -> NoReturn:
        refuse("bool of a sparse matrix")

    def __add__(self, other: object) -> Any:
        return self._operation("add", self, other)

    def __radd__(self, other: object) -> Any:
        return self._operation("add", other, self)

    def __sub__(self, other: object) -> Any:
        return self._operation("sub", self, other)

    def __rsub__(self, other: object) -> Any:
        return self._operation("sub", other, self)

    def __mul__(self, other: object) -> Any:
        return self._operation("mul", self, other)

    def __rmul__(self, other: object) -> Any:
        return self._operation("mul", other, self)

    def __truediv__(self, other: object) -> Any:
        return self._operation("truediv", self, other)

    def __rtruediv__(self, other: object) -> Any:
        return self._operation("truediv", other, self)

    def __matmul__(self, other: object) -> Any:
        return self._operation("matmul", self, other)

    def __rmatmul__(self, other: object) -> Any:
        return self._operation("matmul", other, self)

    def __pow__(self, other: object) -> Any:
        return self._operation("pow", self, other)

    def __rpow__(self, other: object) -> Any:
        return self._operation("pow", other, self)

    def __eq__(self, other: object) -> Any:
        return self._operation("eq", self, other)

    def __ne__(self, other: object) -> Any:
        return self._operation("ne", self, other)

    def __lt__(self, other: object) -> Any:
        return self._operation("lt", self, other)

    def __le__(self, other: object) -> Any:
        return self._operation("le", self, other)

    def __gt__(self, other: object) -> Any:
        return self._operation("gt", self, other)

    def __ge__(self, other: object) -> Any:
        return self._operation("ge", self, other)
