"""What the rules need: the plan of jobs, code digests, supervision and set-up."""
