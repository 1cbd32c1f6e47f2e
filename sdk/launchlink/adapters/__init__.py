"""The only code that imports engines and launchers."""
