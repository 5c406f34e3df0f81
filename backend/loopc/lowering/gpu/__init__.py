"""From a Program with block and thread loops to launches, and the host's work between them.

`host` cuts out each nest of GPU loops, and `threads` makes it the code of one thread. `registers`
and `shared` lay out its buffers, and `barriers` synchronises its threads. The result is in `tasks`.
`chips` has the limits that a launch must meet, and `options` what a Target may ask of a back end.
`webgpu` has that target's further limits, and `coordinates` its integer types.
"""
