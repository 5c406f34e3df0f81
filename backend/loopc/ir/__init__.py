"""The data that every other layer shares: types, expressions, algorithms and lowered programs.

Nothing here knows how a schedule is chosen, checked or compiled.
"""
