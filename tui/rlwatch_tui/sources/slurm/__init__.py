"""Jobs that Slurm runs, as seen from any node."""
