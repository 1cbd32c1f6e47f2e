apiVersion: v2
name: launchlink
description: The service between launchers and inference engines.
# `make generate` sets both to `launchlink.__version__`.
version: 0.3.0
appVersion: 0.3.0
