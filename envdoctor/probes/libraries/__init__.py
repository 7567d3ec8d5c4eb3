"""Native libraries: what the loader would do for each root."""
