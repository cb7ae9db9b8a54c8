"""The experiments of the Cycle-Flow paper, on the simulated drive. Run `python -m examples.first_paper`."""
