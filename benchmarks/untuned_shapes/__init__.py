"""Ten shapes of work that had no part in tuning the compiler, for `benchmarks.shapes --folder`."""
