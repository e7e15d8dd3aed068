"""A trainer's console output, read as a log."""
