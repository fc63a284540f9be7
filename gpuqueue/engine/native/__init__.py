"""What the devices share: mirrors of the C++ structs, memory, failures and the compile cache."""
