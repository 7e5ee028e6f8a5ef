"""What the stages pass to each other: the sentence table, the store, the run file and result tables."""
