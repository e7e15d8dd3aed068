"""Statistics over a stretch of one series, and the detectors that rules share."""
