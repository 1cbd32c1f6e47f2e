"""The calls: who may make them, how many, and what each does."""
