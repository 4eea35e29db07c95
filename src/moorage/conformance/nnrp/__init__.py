"""The NNRP/1 runner: the makers' baselines, wire cases of our own, and Moorage as a subject."""
