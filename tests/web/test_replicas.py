"""Servers in two processes, on one PostgreSQL database."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
from support.web import Shop

SERVER = """
import sys
from support.web import TOKEN, Shop
from teamgraph.web import serve
serve(Shop().team, port=0, store=sys.argv[1], token=TOKEN)
"""


def test_a_page_on_one_replica_follows_a_run_on_another(serve, postgres_url):
    command, tests = [sys.executable, "-c", SERVER, postgres_url], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=tests, stdout=subprocess.PIPE, text=True) as process:
        try:
            web = serve((shop := Shop()).team, store=postgres_url)
            web.run("say hi", thread_id="t")
            other = re.search(r"http://[\d.:]+", process.stdout.readline())[0]
            address = f"{other}/teams/shop/threads/t/live"
            with httpx.stream("GET", address, headers=web.headers, timeout=20) as live:
                lines = live.iter_lines()
                assert any("status completed" in line for line in lines)
                web.post("/teams/shop/threads/t/messages", data={"text": "count"})
                assert any("stocktake" in line for line in lines)
                shop.gate.is_open = True
                assert any("In short: All there." in line for line in lines)
        finally:
            process.kill()
