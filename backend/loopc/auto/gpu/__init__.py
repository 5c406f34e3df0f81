"""The autoscheduler for a GPU target.

`design` factors long sums and chooses what to inline. `kernels` makes each remaining Func a
kernel, or a member of its consumer's, and `tiles` writes their loops.
"""
