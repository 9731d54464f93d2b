"""Questions put to an engine: simulate, explain, capacity and reschedule."""
