"""Our numbers beside the published ones, on the sentences that the authors released."""
