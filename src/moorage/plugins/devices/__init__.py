"""The parts of DynamicResources: what is offered, what is held, what claims ask for, and the search between them."""
