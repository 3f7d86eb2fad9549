"""Building the host's executables."""
