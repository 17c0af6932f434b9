"""Turns Python's own loops and branches into those of `jit.control`.

1. `source` finds the text of a function, and `transform` makes each block of it a function that it
   hands to `statements`. `liveness` says which variables still matter afterwards.
2. The `stager` runs a block inside a region. Its `journal` notes and undoes every change, of which
   the `hooks` and `calls` tell it.
3. What has changed is the state to carry: see `trees`, and `aliases` for arrays that share memory.

`sequences` are what a loop can run over, `lists` may grow in it, and `spans` are slices whose
length changes. `library` has `sum`, `min` and the like as loops.
"""
