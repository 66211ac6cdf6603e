"""Typed rows to blocks of features.

`survey` makes the first pass, which fixes the `encoding`; what is `kept` of it serves every later pass.
"""
