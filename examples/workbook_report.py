"""A workbook goes in, and a chart and a CSV come back. It needs openpyxl and matplotlib.

For the browser, run `teamgraph serve examples/workbook_report.py:team`, and attach a workbook whose
first sheet has the columns region and amount.

The scripts stand in for a model. With a real one, give the team `model="provider:id"`.
"""

import csv
import io
from collections import Counter

import openpyxl
from matplotlib.figure import Figure

from teamgraph import Agent, File, RunContext, Team
from teamgraph.testing import ScriptedModel, call


def total_by_region(ctx: RunContext) -> list[str | File]:
    """Total the latest attached workbook by region, as a chart and a CSV."""
    workbooks = [file for file in ctx.files if file.name.endswith(".xlsx")]
    if not workbooks:
        return ["No workbook is attached."]
    sheet = openpyxl.load_workbook(io.BytesIO(workbooks[-1].data or b""), data_only=True).active
    totals = Counter()
    for region, amount in sheet.iter_rows(min_row=2, max_col=2, values_only=True):
        totals[region] += amount

    figure, chart = Figure(figsize=(5, 3), layout="tight"), io.BytesIO()
    figure.add_subplot(title="Sales by region").bar(list(totals), list(totals.values()))
    figure.savefig(chart, format="png")
    table = io.StringIO()
    csv.writer(table).writerows([("region", "total"), *totals.most_common()])

    [(best, most)] = totals.most_common(1)
    return [
        f"{best} sold the most: {most}.",
        File(chart.getvalue(), "sales.png"),
        File(table.getvalue().encode(), "totals.csv"),
    ]


def scripted(action):
    """A model that makes this call for each message, and answers with its result's first line."""

    def reply(request):
        *_, latest = [{}, *(m for m in request.messages if m["role"] == "assistant")]
        if not latest.get("tool_calls"):
            return action
        *_, result = (message for message in request.messages if message["role"] == "tool")
        return result["content"].splitlines()[0]

    return ScriptedModel(reply)


analyst = Agent(
    "analyst",
    role="Makes charts and tables from workbooks",
    tools=[total_by_region],
    model=scripted(call("total_by_region")),
)
lead_model = scripted(call("delegate", member="analyst", task="Total the workbook by region."))
team = Team("reports", [analyst], model=lead_model)


def sample_workbook() -> File:
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in [("region", "amount"), ("North", 120), ("South", 340), ("North", 95), ("West", 60)]:
        book.active.append(row)
    book.save(data)
    return File(data.getvalue(), "sales.xlsx")


if __name__ == "__main__":
    result = team.run("Which region sold the most?", files=[sample_workbook()])
    print(result.content)
    for file in result.files:
        print(f"{file.name}: {file.media_type}, {file.size} bytes")
