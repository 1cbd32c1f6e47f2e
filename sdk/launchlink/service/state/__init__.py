"""What a replica knows, how it changes, and who is told."""
