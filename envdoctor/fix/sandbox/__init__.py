"""Where a candidate is tried: a private, throw-away view of the environment and the project."""
