"""What each trainer calls its metrics and options, and which trainer wrote a log."""
