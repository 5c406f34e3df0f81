"""Algorithm + sizes + target -> Schedule, with nothing run; and the moves of a search.

`design` goes from rewrites (rfactor, wrappers) through inlining and grouping to directives. Each
choice on the way is made through a `Decisions`, so a search can overrule one and design again.
"""
