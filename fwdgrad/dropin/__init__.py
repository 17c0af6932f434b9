"""Stand-ins for NumPy, SciPy and math, for the calls that their own dispatch never brings to us.

Outside a trace each is the original. `namespaces` has the modules, and `functions` what is in them.
"""

from . import branching as branching
from . import callbacks as callbacks
from . import constructors as constructors
from . import math_functions as math_functions
from . import matrix_chains as matrix_chains
from . import polynomials as polynomials
from . import signals as signals
