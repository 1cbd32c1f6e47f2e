"""What adapters offer to code that runs outside their engines: clients, `check` and `plan`."""
