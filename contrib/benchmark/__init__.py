"""The driver behind contrib/bench."""
