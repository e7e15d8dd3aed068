"""The user's settings, and the file that holds them."""
