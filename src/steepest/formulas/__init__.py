"""Formulas, as a change applied to each block of a table's own columns.

`parsing` splits the text into terms, whose factors are `expressions`; `coding` decides which levels need
coefficients, and `layout` names and orders them; `learning` fixes what the transforms take from the data;
`encoder` then makes the features of any rows, and `response` turns predictions back. Only `parsing` needs
formulaic, so a saved model does not.
"""
