"""From what a model typed to a command that may run."""
