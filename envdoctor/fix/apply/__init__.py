"""Changes the real environment, and takes a change back."""
