"""ringfort-server: tokens, enrolment and revisions, on both databases."""


def test_an_enrolled_machine_gets_the_newest_revision(server):
    machine = server.enrol()
    assert machine.get("/v1/policy", 404)["error"] == "no_policy"
    made = server.publish("version: 1\nhosts: [{host: example.com}, {preset: npm}]\nfiles: {read: [~/data]}")
    assert machine.get("/v1/policy")["signature"] == made["signature"]
    assert len(server.admin.get("/v1/tokens")["tokens"]) == 2
