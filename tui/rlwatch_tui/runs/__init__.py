"""One run, the set of runs, the thread that keeps them current, and their snapshots."""
