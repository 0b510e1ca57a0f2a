"""The program on a person's own machine: `tallyworks runner` starts it."""
