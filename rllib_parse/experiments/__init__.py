"""Many runs at once: sweeps, benchmarks, comparisons, reports and the paper's tables."""
