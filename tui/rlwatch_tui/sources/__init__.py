"""Finding a run's files, following them, and reading each format into a store."""
