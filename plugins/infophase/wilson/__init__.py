"""The intensity prior, the posterior's moments and bits of information."""
