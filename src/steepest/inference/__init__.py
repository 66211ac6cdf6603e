"""How sure a fit is.

`entry` makes a `record` from a fit: `optimum` settles the point and its curvature, `basis` inverts that,
`sandwich`, `leverage` and `clusters` measure the scores' scatter, and `statistics` and `findings` judge the
whole. `summary` shows a record, and `spread` gives intervals from it. Those two need no solver.
"""
