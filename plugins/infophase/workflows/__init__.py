"""Several steps as one: SAD, batches, the executor and checkpoints."""
