"""How numbers, durations and text from logs are written for people."""
