"""The rules, the life of an alert from pending to resolved, and the verdict."""
