"""Judges snapshots: rules, computed checks, merging by cause, cures and comparison."""
