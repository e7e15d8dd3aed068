"""Stalls, crashes and a full disk."""
