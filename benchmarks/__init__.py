"""Speed and memory, each beside a baseline from the same run. Run `make benchmark` on an idle machine."""
