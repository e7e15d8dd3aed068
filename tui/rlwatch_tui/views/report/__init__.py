"""Reports to send to someone: one HTML page, or a short form in Markdown."""
