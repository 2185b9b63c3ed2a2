"""Complete spray jobs in simulation, evaluated by the simulated deposition on the ground."""
