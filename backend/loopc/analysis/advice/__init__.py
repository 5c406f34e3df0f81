"""What holds a schedule back, and a schedule that mends it.

The rules in `vectors`, `threads`, `strides`, `reuse`, `locality` and `windows` each look at a
`Situation` and give Findings with remedies. `ranking` lowers the remedies, which proves them
legal, and keeps those that the rough model in `cost` and `traffic` expects to be faster.
"""
