"""What the screens, the text report and the JSON show, as plain values."""
