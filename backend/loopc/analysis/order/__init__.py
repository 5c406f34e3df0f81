"""The order of evaluation, from a real run on a small grid.

`miniature` shrinks a schedule to fit the grid, `probes` puts events in its program, and `record`
turns the events of a run into plain data that can be animated.
"""
