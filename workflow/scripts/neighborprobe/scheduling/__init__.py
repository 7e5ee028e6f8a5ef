"""What the rules need: the plan of jobs, fingerprints, supervision and set-up."""
