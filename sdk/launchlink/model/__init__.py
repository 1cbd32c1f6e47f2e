"""The rules of launchlink, free of I/O and of protobuf."""
