"""`--notify`, for the commands that keep running."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from teamgraph.workers import Webhook

NOTIFY = click.option(
    "--notify",
    metavar="URL",
    envvar="TEAMGRAPH_NOTIFY",
    show_envvar=True,
    help="Post each requirement, expiry and end of a run here, signed by TEAMGRAPH_WEBHOOK_SECRET.",
)
PUBLIC_URL = click.option(
    "--public-url",
    metavar="URL",
    envvar="TEAMGRAPH_PUBLIC_URL",
    show_envvar=True,
    help="Where people reach the web app, for the links in --notify.",
)


def webhook_for(notify: str | None, public_url: str | None) -> "Webhook | None":
    from teamgraph.workers import Webhook

    if not notify:
        return None
    return Webhook(notify, public_url=public_url)
