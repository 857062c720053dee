def test_a_routine_is_paused_updated_and_resumed(cli):
    id = cli("routines", "add", "shop.py", "@daily", "Count the stock").stdout[:6]
    cli("routines", "pause", "shop.py", id)
    assert "paused" in cli("routines", "list", "shop.py").stdout
    assert "--cron" in cli.refused("routines", "update", "shop.py", id)
    changed = cli.json("routines", "update", "shop.py", id, "--cron", "5 4 * * *", "--task", "Sum")
    assert (changed["task"], changed["paused"]) == ("Sum", True)
    assert "04:05 UTC" in cli("routines", "resume", "shop.py", id).stderr


def test_a_fact_is_updated(cli):
    id = cli("memory", "add", "shop.py", "Likes tea").stdout.strip()
    cli("memory", "update", "shop.py", id[:6], "Likes coffee")
    [fact] = cli.json("memory", "list", "shop.py")
    assert (fact["id"], fact["text"]) == (id, "Likes coffee")
