"""Our definitions for SciPy: a module or a folder for each of its parts, under the same name.

`definitions.ON_DEMAND` says when each is loaded. The modules that are named after no part are shared.
"""
