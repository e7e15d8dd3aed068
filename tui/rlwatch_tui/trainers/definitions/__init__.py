"""One file a trainer. Each defines `TRAINER`, and is found by being here.

A key with a slash counts as a mark of its trainer. So one that anyone might log, like `optim/lr`,
is written with a space here: it then matches the same keys, and is no mark.
"""
