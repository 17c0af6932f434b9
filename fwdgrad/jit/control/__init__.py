"""Loops and branches on the engine's values, in every mode.

A body runs on the same boxes as all other code, so the one table of rules differentiates it. `forms`
takes a value apart into what lies beneath its boxes, `flow` carries those parts through a region of
the graph, and `taped` does the same for the steps of a tape. `tracing` records inside regions.
"""
