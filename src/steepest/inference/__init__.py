"""How sure a fit is.

`infer` makes its `uncertainty`: `optimum` settles the point and its information, `basis` inverts that,
`sandwich`, `leverage` and `clusters` measure the scores' scatter, and the family and `findings` judge the
whole. `summary` shows the result, and `covariance` gives intervals from it. Those two need no solver.
"""
