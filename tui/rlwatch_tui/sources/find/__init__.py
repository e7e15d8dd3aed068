"""Finding runs, their logs and their checkpoints on disk."""
