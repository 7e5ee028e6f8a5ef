"""The files that the workflow writes and reads back. Each format carries its version."""
