"""Schedules in, checked and timed Trials out, kept in a History.

Generated code runs only in a worker process, so that a crash or a hang costs one trial. `Runner`
is the way in; `bench` is what runs on the worker's side.
"""
