"""Sentences for a task: generated from the lexicon, or read from a user's dataset."""
