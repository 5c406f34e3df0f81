"""Explore loop schedules: a pipeline goes in; checked, timed trials and views of them come out."""

from looplab.explorer import Explorer, explore
from looplab.trials.history import History
from looplab.trials.trial import Trial
from looplab.trials.tuning import tune

__all__ = ["Explorer", "History", "Trial", "explore", "tune"]
