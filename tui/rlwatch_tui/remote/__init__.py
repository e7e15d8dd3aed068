"""Runs on other hosts. Each host's own rlwatch reads and judges them, and sends JSON."""
