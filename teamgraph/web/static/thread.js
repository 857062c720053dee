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
  new MutationObserver(lookForRequirements).observe(document.getElementById("cards"), { childList: true });

  const offline = document.getElementById("offline");
  on("htmx:sse:error", "#live", (_, { detail }) => {
    offline.hidden = false;
    if ([401, 404].includes(detail.status)) location.reload();
  });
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
