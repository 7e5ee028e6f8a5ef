"""Routes: which attention heads carry a feature from word to word."""
