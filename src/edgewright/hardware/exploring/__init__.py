"""A search among chips: all are screened by the cost model, and the best are simulated."""
