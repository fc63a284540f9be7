"""What is computed for one item: signatures, what a unit may call, and the translation to C++."""
