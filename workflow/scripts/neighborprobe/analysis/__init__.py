"""What the accuracies mean: intervals over words, tests, baselines and controls."""
