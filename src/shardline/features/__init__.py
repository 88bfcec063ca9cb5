"""Feature ops, the plan that fitting them yields, and the three back ends that run a plan."""
