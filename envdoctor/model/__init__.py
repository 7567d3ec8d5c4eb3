"""Frozen records, their JSON, and the read-only view of files."""
