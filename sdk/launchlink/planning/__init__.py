"""What an engine would resolve, learnt with no GPU, weights or service."""
