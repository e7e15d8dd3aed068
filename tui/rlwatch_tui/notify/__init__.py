"""Telling someone who is not looking: events, incidents, pushes and commands."""
