"""One device: its back ends, compile cache, tuner and storage."""
