"""`envdoctor fix`: find a change that works in a trial, and apply it.

This is the only layer that uses the network or changes an environment.
"""
