"""Other ways to the values of built-in primitives: for large arrays, and for the GPU.

A kernel sees plain values only, and no trace knows of it. It is given the way that the primitive
had before, ``otherwise``, for the calls that it leaves alone. The engine is complete without them.
"""

from . import elementwise as elementwise
from . import long_arrays as long_arrays
from . import scaling as scaling
from . import sorting as sorting
