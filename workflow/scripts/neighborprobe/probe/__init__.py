"""Train the paper's classifiers on word vectors."""
