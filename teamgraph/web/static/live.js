// Keeps a page up to date, and says so when it cannot.
//
// A browser has only six connections to a site. So only the few pages that were used last hold a
// stream, and the others ask each second what has changed.

import { on } from "./page.js";

const MOST_STREAMS = 3;
const ASK_EVERY = 1000;
const FIRST_WORD_WITHIN = 5000; // a proxy may hold a stream back
const SILENT_AT_MOST = 15000;
const ANSWER_WITHIN = 20000;
const REST_AFTER_SILENCE = 60000;
const LOST = "The connection is lost. Trying again…";
const REFUSALS = {
  401: "You are signed out, so this page is out of date. Reload it to sign in.",
  404: "This thread has been deleted.",
};

const live = document.getElementById("live");
const laterPages = new Set();
let streamFrom = 0;
let wake = () => {};
let closeStream = () => {};

function say(problem) {
  live.classList.remove("connecting");
  live.hidden = !problem;
  if (problem && live.textContent !== problem) live.textContent = problem;
}

function address(path) {
  const url = new URL(path, location);
  url.searchParams.set("after", live.dataset.position);
  return url;
}

async function show(html, position) {
  live.dataset.position = position;
  if (html.trim()) await htmx.swap({ text: html, target: live, sourceElement: live, swap: "none" });
}

async function ask() {
  try {
    const signal = AbortSignal.timeout(ANSWER_WITHIN);
    const response = await fetch(address(live.dataset.changes), { signal });
    const position = response.headers.get("X-Position");
    if (position) await show(await response.text(), position);
    // A proxy may answer with a sign-in page of its own.
    say(position || response.status === 204 ? null : (REFUSALS[response.status] ?? LOST));
  } catch {
    say(LOST);
  }
}

/** Until the stream breaks, falls silent or is closed. */
function listen() {
  return new Promise((resolve) => {
    const stream = new EventSource(address(live.dataset.stream));
    let shown = Promise.resolve();
    let timer;
    closeStream = () => {
      clearTimeout(timer);
      stream.close();
      resolve(shown);
    };
    const expectWithin = (time) => {
      clearTimeout(timer);
      timer = setTimeout(() => {
        streamFrom = Date.now() + REST_AFTER_SILENCE;
        closeStream();
      }, time);
    };
    expectWithin(FIRST_WORD_WITHIN);
    stream.onmessage = ({ data, lastEventId }) => {
      expectWithin(SILENT_AT_MOST);
      say(null);
      shown = shown.then(() => show(data, lastEventId));
    };
    stream.onerror = closeStream;
    stream.addEventListener("gone", closeStream);
  });
}

function mayStream() {
  return live.dataset.stream && laterPages.size < MOST_STREAMS && Date.now() >= streamFrom;
}

async function follow() {
  for (;;) {
    if (!document.hidden && mayStream()) await listen().catch(console.error);
    if (!document.hidden) await ask();
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, ASK_EVERY);
    });
  }
}

function shareConnections() {
  const pages = new BroadcastChannel("teamgraph.streams");
  const me = Math.random();
  const comeFirst = () => {
    laterPages.clear();
    pages.postMessage(me);
  };
  pages.onmessage = ({ data }) => {
    laterPages.add(data);
    if (!mayStream()) closeStream();
  };
  addEventListener("focus", comeFirst);
  document.addEventListener("visibilitychange", () => (document.hidden ? closeStream() : comeFirst()));
  comeFirst();
}

if (live) {
  if (live.dataset.stream) shareConnections();
  document.addEventListener("visibilitychange", () => wake());
  on("htmx:after:request", "form", (form, { detail }) => {
    if (detail.ctx.response.status < 400 && "reconnects" in form.dataset) {
      form.closest("dialog")?.close();
      closeStream();
    }
    wake();
  });
  follow();
}
