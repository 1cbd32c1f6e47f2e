"""The model on the wire: protobuf, status codes and channels."""
