"""Recognises a TARGET, and opens it as a snapshot or as a view of files."""
