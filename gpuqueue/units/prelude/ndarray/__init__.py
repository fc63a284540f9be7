"""NumPy's functions of whole arrays, for the compiled devices. The python device calls NumPy's own.

Their loops take no steps. `units/array_steps.py` says what each call takes instead.
"""
