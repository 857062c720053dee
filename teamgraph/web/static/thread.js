// A live thread keeps its end in view, and its messages can be edited.

import { on } from "./page.js";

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
    if (changes.some(({ removedNodes }) => removedNodes.length)) focusNext();
  }).observe(cards, { childList: true });
}

// One form edits any message. Closing it keeps what was typed, for when it is opened again.
on("click", "[data-edits]", (button) => {
  const dialog = document.getElementById("edit");
  const form = dialog.querySelector("form");
  const { message, kept, text } = form.elements;
  const isSame = message.value === button.dataset.edits && kept.value === button.dataset.kept;
  if (!isSame) {
    const isUnsent = text.value !== text.defaultValue && !("sent" in form.dataset);
    if (isUnsent && !confirm("Drop your unsent edit of another message?")) return;
    delete form.dataset.sent;
    message.value = button.dataset.edits;
    kept.value = button.dataset.kept;
    text.value = text.defaultValue = button.previousElementSibling.querySelector("p").textContent;
  }
  dialog.showModal();
  text.focus();
});

// The options show what holds for the thread, so closing them unsaved puts the switches back.
const options = document.querySelector("#options form[data-reconnects]");
options?.closest("dialog").addEventListener("close", () => options.reset());
options?.addEventListener("htmx:after:request", ({ detail }) => {
  if (detail.ctx.response.status >= 400) return;
  for (const input of options.querySelectorAll("input")) input.defaultChecked = input.checked;
});
