"""Has the user's own installer say which releases exist, and complete a request into exact changes."""
