"""The mission planner: the airspace, the passes over the untreated ground, their order, and the sorties."""
