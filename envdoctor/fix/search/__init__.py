"""The search: which candidates to try, how each is verified, and how a working plan is made small."""
