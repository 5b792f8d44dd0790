"""Finds the common causes in event logs. README.md says how the modules follow one another."""
