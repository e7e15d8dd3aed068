"""Turning a series into lines of text."""
