"""Reduces completions to numbers: the share with each fault, and the phrases that changed."""
