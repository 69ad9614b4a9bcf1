"""A real study of survival, in which one site has its own names and codes."""

import asyncio

from institution_agent.commands.checking import check_site, propose_mapping
from institution_agent.commands.replaying import replay_site
from safe_tui.homes.table_1 import table_1_json
from tests.consortium import JUDGED, SITES, call
from tests.data.cohorts import changed, rows_of
from tests.data.test_targets import followed


async def test_table_1_counts_the_events_and_the_rows_that_all_sites_left_out(consortium, save):
    tables = {
        site: changed(
            changed(followed(seed), "age", lambda _: "", slice(6)),
            "days",
            lambda _: "",
            slice(199, None),
        )
        for seed, site in enumerate(SITES)
    }
    own = changed(tables["north"], "died", lambda died: died + 1)
    own["Follow-up (days)"] = own.pop("days")
    data = {site: save(rows_of(table)) for site, table in (tables | {"north": own}).items()}
    settings = "data.time=days", "model.kind=regression", "report.table_1=true", "data.test_share=0"
    settings += "data.clip=false", "data.missing_values=complete-cases", "training.rounds=20"
    study = consortium(JUDGED, *settings, test=data["south"], data=data, label="died")
    home = study.agent_home("north")
    async with study.coordinator(farewell=60) as coordinator:
        joining = "join", home.path, "--invite", study.home.invite_file("north")
        await asyncio.to_thread(call, "agent", *joining, "--data", data["north"], code=2)
        propose_mapping(home).with_column("days", "Follow-up (days)").save()
        found = check_site(home)
        assert "shifted-codes" in [each.name for each in found.findings if each.is_doubt]
        found.proposal.with_code("died", "1", "0").with_code("died", "2", "1").save()
        found = check_site(home)
        assert found.summary[1].startswith(f"Events: {sum(tables['north']['died'][6:199])} (died")
        await study.approve("north")
        await study.enter("south", "east")
        await asyncio.gather(coordinator, *map(study.agent, SITES))

    table = table_1_json(study.state())
    assert table["outcomes"]["event"] == sum(sum(each["died"][6:199]) for each in tables.values())
    assert table["left_out"] == {"no_label": None, "incomplete": 18}
    assert replay_site(home, [data["north"]]).exit_code == 0
