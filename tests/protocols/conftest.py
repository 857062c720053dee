import pytest
from support.web import TOKEN, Served, Shop

from teamgraph.web import create_app


@pytest.fixture
def host():
    """Runs ASGI applications on loopback."""
    servers = []

    def start(app):
        servers.append(Served(app))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def serve(host):
    return lambda *teams, **options: host(create_app(teams, **{"token": TOKEN} | options))


@pytest.fixture
def shop():
    yield (shop := Shop())
    shop.gate.is_open = True


@pytest.fixture
def web(serve, shop):
    return serve(shop.team)
