"""Schedules as values. In: an Algorithm and directives. Out: loops and levels that are legal.

`value` holds the public Schedule, `text` and `reader` its stored form, and `resolve` turns it into
the data of `resolved`. `choices` lists what is legal, and `edits` makes one Schedule from another.
"""
