"""Running rewritten copies of the user's functions, so that every step of theirs reaches us.

`code` rewrites bytecode, with the help of `versions`, and `copies` keeps the results. A copy asks
`calls` what to call, which looks in the table of `choosers`, and has hooks for its
`operations`, `subscripts`, `attributes` and other `protocols`.
`running` brackets a call, at the end of which `sweep` leaves plain values in the user's objects.
"""

from . import attributes as attributes
from . import call_sites as call_sites
from . import operations as operations
from . import protocols as protocols
from . import subscripts as subscripts
