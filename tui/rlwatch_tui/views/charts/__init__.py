"""What a chart shows: its lines, range, scale and marks."""
