"""Where items come from (open.py, source.py) and where results go (outputs/)."""
