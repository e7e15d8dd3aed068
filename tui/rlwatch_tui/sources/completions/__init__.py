"""What the model wrote: finding the completions, reading them, and counting by prompt."""
