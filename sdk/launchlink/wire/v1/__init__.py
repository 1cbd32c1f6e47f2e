"""Generated from proto/launchlink/v1 by `make generate`."""
