"""Algorithm + sizes + target -> Schedule, with nothing run; the moves of a search; and advice.

`design` makes new Funcs (`rewrites`), inlines (`inlining`), groups the rest into tiles (`grouping`)
and writes the directives (`writing`). Each choice on the way is made through a `Decisions`, so that
one can be overruled and the rest designed again. `choosing` does that and asks the cost model which
design is best; `tune` does it and measures. `advice` asks the same code to redo a few Funcs.
"""
