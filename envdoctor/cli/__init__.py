"""Arguments and exit status. One module per command."""
