"""The front that joins the layers: `lower` gives a Plan, and a Plan compiles to a Kernel.

Funcs, sizes and arrays come in as users write them, and are checked here.
"""
