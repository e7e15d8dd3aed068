"""A run's numbers: compact series, the role of each key, and the run's settings."""
