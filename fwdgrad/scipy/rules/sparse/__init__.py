"""`scipy.sparse` and its solvers. `matrices` has the class of a matrix with traced entries."""

from . import constant_matrices as constant_matrices
from . import constructors as constructors
from . import exponentials as exponentials
from . import iterative as iterative
from . import solves as solves
from . import spectra as spectra
from .matrices import operation as operation
