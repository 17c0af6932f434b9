"""`scipy.sparse` and its solvers. `matrices` has the class of a matrix with traced entries."""

from . import constructors as constructors
from .arithmetic import operation as operation
from .solves import factors_like as factors_like
