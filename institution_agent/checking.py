"""`check`: the site's data against the study, offline. It may quote cells: never log it."""

from contextlib import closing

from institution_agent.home import AgentHome
from safe_tui.data import check_table
from safe_tui.federation.reader import LedgerReader


def check_lines(home: AgentHome) -> list[str]:
    """Raises `InputError` where the data cannot be used."""
    home.joined()
    with closing(LedgerReader(home)) as reader:
        data = home.manifest().data
        assert reader.state and data
        return list(check_table(data, reader.state.study.data).lines())
