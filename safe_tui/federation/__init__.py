"""What the coordinator, the agents and the audit share: statements, rules, FedAvg and homes."""
