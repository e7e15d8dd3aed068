"""The training job behind a run: its processes, its tmux pane, and the machine's load."""
