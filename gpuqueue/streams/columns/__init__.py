"""Named columns: which parameter each feeds, and how its values become that parameter's type."""
