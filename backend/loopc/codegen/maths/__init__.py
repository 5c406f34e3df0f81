"""The maths functions as plain arithmetic, so scalars, vectors and GPUs all give the same bits.

Each reduces its argument to a short interval, and evaluates a polynomial there. `functions` lists
them. The constants are worked out in `constants`, and not copied from tables.
"""
