"""LLGI, LLG_FW, the exact target, sigma-A and placing a model."""
