"""A run's numbers: compact series, rolling windows over them, and the role of each key."""
