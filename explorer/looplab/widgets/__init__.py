"""A Session in, a tree of ipywidgets out.

`screen` lays out the whole explorer and lists its tabs and tools. Each tab is a `panel.Panel`:
a few controls over a View. The small ES modules that draw Views are in `static/`.
"""
