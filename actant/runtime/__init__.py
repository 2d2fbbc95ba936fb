"""Everything that touches the outside world: steps, stores, events, and the two ways to run an agent."""
