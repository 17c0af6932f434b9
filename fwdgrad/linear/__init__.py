"""Other readings of the forward rules.

A rule is linear in its tangent, so it can be handed something else than an array:

- `batch`: many tangents at once, which gives columns of the Jacobian.
- `tape`: a record of what the rule does, which `transpose` runs backwards. That is reverse mode.
- `sparsity`: which inputs it depends on, read off the `outline` of a tape. `colouring` uses that.

`tangents` has what they share. A batch or a tape is a trace below the JVP trace, whose boxes appear
only as the ``g`` of a rule.
"""
