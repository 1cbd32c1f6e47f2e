"""Stands in for the GPU memory service, which is not on PyPI and needs a GPU."""
