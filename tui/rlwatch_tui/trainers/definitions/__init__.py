"""One file for each trainer. Each defines `TRAINER`, and is found by being in this folder.

A key with a slash counts as evidence that its trainer wrote the log. So a key that anyone might
log, like `optim/lr`, is written with a space here: it matches the same keys, but is no evidence.
"""
