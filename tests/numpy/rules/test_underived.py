"""Functions about text, indices and types, and stated refusals."""

import io

import numpy as np
import pytest
from checker import case, check, check_compiled, each, real

from fwdgrad import DifferentiationError, deriv, jit, stop_gradient


def as_an_index(x):
    for call in (lambda: np.unravel_index(x, (2, 2)), lambda: np.ravel_multi_index(x, (2, 2))):
        with pytest.raises(TypeError, match="int"):  # NumPy's own error
            call()
    return x


CASES = [
    case(as_an_index, real(2)).without(check_compiled),  # jit does not compile a caught error
    case(lambda x: x[np.diag_indices_from(x)], real(2, 2)),
    case(lambda x: x[np.tril_indices_from(x)] + x[np.triu_indices_from(x)], real(2, 2)),
    case(lambda x: x.astype(np.common_type(x)) * np.can_cast(x.dtype, complex), real(2)),
    case(lambda x: x * np.can_cast(x, complex) * (np.min_scalar_type(x) == x.dtype), real(2)),
    case(lambda x: np.einsum("i,i", x, x, optimize=np.einsum_path("i,i", x, x)[0]), real(2)),
    case(lambda x: x[np.unravel_index(np.argmax(x), x.shape)], real(2, 3)),
    case(np.ix_, real(2), [True, False, True], real(3)),
    case(
        lambda x: x * all(f(x[:0]) for f in (np.array_str, np.array_repr, np.array2string)), real(2)
    ),
]


@each(CASES)
def test_rule(case):
    check(case)


def test_text_is_that_of_the_value():
    x, texts = np.array([0.25, 1e9]), []
    deriv(lambda x: texts.append(np.array2string(x, precision=1)))(x)
    assert texts == [np.array2string(x, precision=1)]


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed, np.savetxt])
def test_a_file_is_refused_before_it_is_written(save):
    file = io.BytesIO()
    with pytest.raises(DifferentiationError, match="a file cannot hold a derivative"):
        deriv(lambda x: save(file, x))(np.ones(2))
    assert not file.getvalue()
    deriv(lambda x: save(file, stop_gradient(x)))(np.ones(2))
    assert file.getvalue()


def test_bits_are_compiled_as_a_call():
    packed = jit(lambda x: np.packbits(x > 0))
    assert [packed(np.array(x))[0] for x in ([1.0, -1.0], [1.0, 1.0])] == [128, 192]
