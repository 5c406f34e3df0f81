"""A clock that ticks whenever a definition, directive, estimate or constraint changes."""

import itertools

_ticks = itertools.count(1)
_now = 0


def touch() -> int:
    """Call after each change. The result also puts directives in the order they were given."""
    global _now
    _now = now = next(_ticks)
    return now


def epoch() -> int:
    return _now
