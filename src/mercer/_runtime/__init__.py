"""Settings, threads, progress, memory and the machine's rates."""
