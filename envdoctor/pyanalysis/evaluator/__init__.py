"""The one evaluator of Python. It runs none of the code that it reads, and what it does not model is unknown.

`frames`, `statements`, `handlers`, `expressions` and `operators` are the language. Each use adds its own names, imports
and calls: the call-time pass on `Frame`, and the others on `Interpreter`, with a table of the functions that they know.
"""
