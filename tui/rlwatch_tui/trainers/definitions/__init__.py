"""One file a trainer. Each defines `TRAINER`, and is found by being here."""
