// A live thread keeps its end in view, and the debugger keeps its slider in step.

import { on } from "./page.js";
import { lookForRequirements } from "./waiting.js";

const scroller = document.getElementById("scroller");
if (scroller) {
  let isAtEnd = true;
  let top = 0;
  scroller.addEventListener("scroll", () => {
    const isNearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    isAtEnd = isNearEnd || (isAtEnd && scroller.scrollTop >= top); // only the reader scrolls up
    top = scroller.scrollTop;
  });
  on("click", "#feed summary, .earlier", () => (isAtEnd = false));
  // The second half of a double click could land on the next card, unread.
  on("click", ".ask button", (_, event) => event.detail > 1 && event.preventDefault());
  on("submit", "form", () => (isAtEnd = true));
  new ResizeObserver(() => isAtEnd && scroller.scrollTo(0, scroller.scrollHeight)).observe(
    scroller.firstElementChild,
  );

  // The keyboard starts, and goes on after a card has gone, where the user is needed next.
  const cards = document.getElementById("cards");
  const focusNext = () => {
    if (document.activeElement !== document.body || matchMedia("(hover: none)").matches) return;
    (cards.querySelector(".ask") ?? document.querySelector(".dock textarea")).focus({ preventScroll: true });
  };
  focusNext();
  new MutationObserver((changes) => {
    lookForRequirements();
    if (changes.some(({ removedNodes }) => removedNodes.length)) focusNext();
  }).observe(cards, { childList: true });

  const offline = document.getElementById("offline");
  const lose = (status) => {
    offline.hidden = false;
    if ([401, 404].includes(status)) location.reload();
  };
  on("htmx:sse:error", "#live", (_, { detail }) => lose(detail.status));
  // htmx mends a stream that breaks, but not one that never opened.
  for (const failure of ["htmx:error", "htmx:response:error"]) {
    on(failure, "#live", (live, { detail }) => {
      lose(detail.ctx?.response?.status);
      setTimeout(() => live.dispatchEvent(new Event("retry")), 500);
    });
  }
  on("htmx:sse:after:connection", "#live", () => (offline.hidden = true));
  on("gone", "#live", () => location.reload());
}

/** On a phone the graph is wider than its box. */
function showCurrentNode() {
  const graph = document.querySelector(".graph");
  const node = graph?.querySelector(".current")?.getBoundingClientRect();
  if (node) graph.scrollLeft += node.x + node.width / 2 - innerWidth / 2;
}

const slider = document.getElementById("slider");
if (slider) {
  const slideTo = (step) => {
    slider.value = step;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  };
  on("click", "[data-nudge]", (button) => slideTo(Number(slider.value) + Number(button.dataset.nudge)));
  on("click", "[data-step-to]", (button) => slideTo(button.dataset.stepTo));
  on("htmx:before:request", "#position *", (_, event) => {
    if (document.hidden || document.querySelector("dialog[open]")) event.preventDefault();
  });
  slider.addEventListener("input", () => {
    const address = new URL(location);
    address.searchParams.set("step", slider.value);
    history.replaceState(null, "", address);
  });
  document.addEventListener("htmx:after:swap", () => {
    const { last, following } = document.querySelector("#position output").dataset;
    slider.max = last;
    if (following !== undefined) slider.value = last;
    showCurrentNode();
  });
  showCurrentNode();
}
