"""The first start, on a home that has joined no study."""

from institution_agent.home import AgentHome


def welcome(home: AgentHome) -> None:
    """Return once the home has joined a study. The caller does not hold its lock."""
    home.joined()
