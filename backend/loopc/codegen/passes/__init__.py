"""Rewrites of a step's statements that leave its answer alone and make its code fast."""
