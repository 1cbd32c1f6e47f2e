apiVersion: v2
name: launchlink
description: The service between launchers and inference engines.
version: 0.1.0
appVersion: 0.1.0
