"""`fix --new`: what to install for a project, which Python to take, and the lock of what was verified."""
