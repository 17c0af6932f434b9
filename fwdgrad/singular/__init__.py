"""Notices the points at which smooth mathematics is written with code that is not smooth.

There the derivative of the steps that ran may be finite and wrong. `decisions` looks at the user's
comparisons, and `steps` at kinks, poles and repeated eigenvalues. Both first make a quick test of the
values. If that finds something, the `wary` trace asks whether the operands are in `motion` at all, and
whether the step matters to the result. What is left are the `findings`, which become warnings.
"""
