"""The benchmarks, and the results file from which the manual takes its measured figures."""
