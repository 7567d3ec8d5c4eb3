"""One module per kind of fact. With `targets`, the only code that touches the examined system."""
