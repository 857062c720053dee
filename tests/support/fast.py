"""A pytest plugin with the option `--fast`, which `make test-fast` gives."""

OTHER_PROCESSES = {"postgres", "spawn"}  # the fixtures that start them


def pytest_addoption(parser):
    parser.addoption(
        "--fast",
        action="store_true",
        help="run one case of each test, but none that is slow or needs PostgreSQL or `spawn`",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds, or starts a server of its own")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("fast"):
        return
    first_cases = {}
    for item in filter(is_fast, items):
        first_cases.setdefault(item.nodeid.partition("[")[0], item)
    kept = set(first_cases.values())
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = first_cases.values()


def is_fast(item):
    return not item.get_closest_marker("slow") and OTHER_PROCESSES.isdisjoint(item.fixturenames)
