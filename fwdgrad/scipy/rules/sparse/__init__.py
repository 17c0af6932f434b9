"""`scipy.sparse` and its solvers. `matrices` has the class of a matrix with traced entries."""

from . import constructors as constructors
from . import solves as solves
from .arithmetic import operation as operation
