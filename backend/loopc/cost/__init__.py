"""Rough cycles, which rank schedules. Only a timing can judge one.

`machine` describes the hardware. `estimate` prices a lowered program, for the autoscheduler's
choice among designs, for advice and for the search: it counts instructions (`body`, `counting`) and
cache misses (`traffic`), and turns them into cycles at fitted `rates`. The rules that write a
design use rougher `prices`, on stages that have no loops yet.
"""
