"""Deciding which logs belong to a run, and merging them into one history."""
