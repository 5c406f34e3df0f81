"""The way in from Halide and the way out to it.

In: a serialized Halide pipeline, which `importing` turns into a Snapshot. Out: a schedule, which
`exporting` writes as Python or C++, with its algorithm if asked.
"""
