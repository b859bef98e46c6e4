"""The work of `somasound replay`. The name `somasound.replay` is the API's function."""
