// The debugger. What it shows is in its address, and the server sends each part that has changed.

import { Graph } from "./graph.js";
import { on } from "./page.js";
import { Timeline } from "./timeline.js";

const POLL_MILLISECONDS = 500;
const byId = (id) => document.getElementById(id);
const chosen = new URLSearchParams(location.search);
const slider = byId("slider");
const timeline = new Timeline(byId("timeline"));
const graph = new Graph(byId("graph"), ({ dataset }) => {
  choose({ member: dataset.path, job: dataset.job });
  byId("steps").scrollIntoView({ block: "nearest" });
});
let isLoading = false;
let isOutdated = false;
let shownStep;

function choose(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) chosen.set(name, value);
    else chosen.delete(name);
  }
  load();
}

/** One request at a time. What is chosen meanwhile is asked for next. */
async function load() {
  isOutdated = isLoading;
  if (isLoading) return;
  isLoading = true;
  const query = new URLSearchParams(chosen);
  if (`${query}` !== location.search.slice(1)) history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}`);
  for (const part of document.querySelectorAll("[data-stamp]")) query.append("seen", part.dataset.stamp);
  try {
    const response = await fetch(`${byId("scrubber").dataset.changes}?${query}`);
    if ([401, 404].includes(response.status)) location.reload();
    byId("unreachable").hidden = response.ok;
    if (response.status === 200) replaceParts(await response.text());
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    byId("unreachable").hidden = false;
  } finally {
    isLoading = false;
  }
  if (isOutdated) load();
}

function replaceParts(html) {
  const sent = Object.assign(document.createElement("template"), { innerHTML: html });
  const focused = document.activeElement.id;
  const listTop = document.querySelector(".step-list")?.scrollTop;
  const names = [];
  for (const fresh of [...sent.content.children]) {
    if (fresh.id === "detail" && document.querySelector("dialog[open]")) continue;
    const part = byId(fresh.id);
    part.replaceChildren(...fresh.childNodes);
    part.dataset.stamp = fresh.dataset.stamp;
    names.push(fresh.id);
  }
  if (names.includes("detail")) htmx.process(byId("detail"));
  if (focused && document.activeElement === document.body) byId(focused)?.focus({ preventScroll: true });
  document.querySelector(".step-list")?.scrollTo(0, listTop);
  show(names);
}

function show(names) {
  const { index, count, member } = document.querySelector("#position output").dataset;
  slider.max = Math.max(count - 1, 0);
  if (!isOutdated) slider.value = index;
  if (names.includes("timeline")) timeline.draw();
  const found = document.querySelector("[data-found]")?.dataset.found;
  timeline.mark(index, found === undefined ? null : new Set(found.split(" ")));
  for (const node of document.querySelectorAll("#graph [data-path]")) {
    const isPicked = node.dataset.path === chosen.get("member") && (node.dataset.job ?? null) === chosen.get("job");
    node.classList.toggle("picked", isPicked);
    node.classList.toggle("chosen", node.matches(".current") && node.dataset.path === member);
  }
  if (names.includes("drawing")) graph.draw();
  if (index === shownStep) return;
  if (shownStep !== undefined) graph.showCurrent();
  shownStep = index;
  timeline.showChosen();
  byId("detail").scrollTop = 0;
  showInList(byId(`step-${index}`));
}

/** Unlike `scrollIntoView`, this leaves the page where it is. */
function showInList(row) {
  const list = row?.closest("ol");
  if (!list) return;
  const top = row.offsetTop - list.scrollTop;
  if (top < 0 || top + row.offsetHeight > list.clientHeight) list.scrollTop = row.offsetTop - list.clientHeight / 2;
}

slider.addEventListener("input", () => choose({ step: slider.value }));
on("click", "[data-nudge]", ({ dataset }) => {
  if (!byId("detail").querySelector("header")) return; // there are no steps yet
  slider.stepUp(Number(dataset.nudge));
  choose({ step: slider.value });
});
on("click", "[data-step-to]", ({ dataset }) => {
  choose({ step: dataset.stepTo });
  const isStacked = getComputedStyle(byId("detail")).position !== "sticky";
  if (dataset.stepTo && isStacked) byId("detail").scrollIntoView();
});
on("input", "#search", ({ value }) => choose({ q: value }));
on("click", "[data-all-members]", () => choose({ member: "", job: "" }));
on("change", "[name=view]", ({ value }) => {
  graph.forgetPlace();
  choose({ view: value });
});
on("click", "[data-zoom]", (button) => ({ graph, timeline })[button.parentElement.dataset.zooms].press(button.dataset.zoom));
// What is being typed about a step must not give way to a later step.
on("click", ".trial summary, [data-open=fork]", () => choose({ step: shownStep }));

show(["timeline", "drawing"]);
setInterval(() => document.hidden || isLoading || load(), POLL_MILLISECONDS);
