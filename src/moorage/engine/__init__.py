"""The scheduler as a state machine: inputs in, actions out, with no I/O, clock or randomness of its own."""
