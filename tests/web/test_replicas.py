"""Servers in two processes, on one PostgreSQL database."""

import httpx


def test_a_page_on_one_replica_follows_a_run_on_another(serve, apart, shop, postgres_url):
    web = serve(shop.team, store=postgres_url)
    web.run("say hi", thread_id="t")
    _, other = apart(postgres_url)
    address = f"{other}/teams/shop/threads/t/live"
    with httpx.stream("GET", address, headers=web.headers, timeout=20, trust_env=False) as live:
        lines = live.iter_lines()
        assert any("status completed" in line for line in lines)
        web.post("/teams/shop/threads/t/messages", data={"text": "count"})
        assert any("stocktake" in line for line in lines)
        shop.gate.is_open = True
        assert any("In short: All there." in line for line in lines)
