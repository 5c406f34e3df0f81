"""Plans and trials in, Views out: HTML, SVG and the JSON of plotly figures.

Every function here is pure and needs no widget. An element with a `data-action` is one that a
widget may respond to. Whatever a user wrote is escaped on its way in.
"""
