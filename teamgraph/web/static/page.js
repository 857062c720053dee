// What every page does: dialogs, errors, and the small helps of forms.

const alertBox = document.getElementById("alert");
const UNREACHABLE = "The server cannot be reached.";
// For a crash, or a proxy's own answer, neither of which comes with our words.
const UNEXPLAINED = {
  413: "That is too large to send.",
  500: "The server failed. See its log.",
  502: UNREACHABLE,
  503: UNREACHABLE,
  504: UNREACHABLE,
};

/** Listen on the document, since htmx replaces elements. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

function showAlert() {
  alertBox.togglePopover(false); // to come out above a dialog that has opened since
  alertBox.togglePopover(true);
}

on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "[data-bookmarklet]", (_, event) => event.preventDefault());
on("click", "[data-fill]", (button) => {
  const field = document.getElementById(button.dataset.fill);
  field.value = button.value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.focus();
});

on("change", "[data-submits]", (field) => field.form.requestSubmit());

let leftByUsAt = 0;
const leaveByUs = () => (leftByUsAt = Date.now());
on("click", "a[href^='/']", leaveByUs);
on("submit", "form[role=search]", leaveByUs);
on("submit", "[data-signs-out]", () => addEventListener("pagehide", () => sessionStorage.clear()));
on("htmx:after:request", "form", (form, { detail: { ctx } }) => {
  if (ctx.response.headers.has("HX-Redirect")) leaveByUs();
  if (ctx.response.status < 400) (form.closest(".ask") ?? form).dataset.sent = "";
});

/** `wouldLose` is told whether the next page is one of ours. */
export function askBeforeLeaving(wouldLose) {
  addEventListener("beforeunload", (event) => {
    if (wouldLose(Date.now() - leftByUsAt < 1000)) event.preventDefault();
  });
}

askBeforeLeaving(() =>
  [...document.querySelectorAll("[data-guarded] :is(input, textarea)")].some(
    (field) => field.type !== "checkbox" && field.value !== field.defaultValue && !field.closest("[data-sent]"),
  ),
);

new MutationObserver(showAlert).observe(alertBox, { childList: true });
on("htmx:before:request", "form", () => alertBox.togglePopover(false));
on("htmx:error", "form", (_, { detail }) => {
  if (detail.error?.name !== "AbortError") alertBox.textContent = UNREACHABLE;
});
on("htmx:response:error", "form", (_, { detail }) => {
  const problem = UNEXPLAINED[detail.ctx.response.status];
  if (problem && !detail.ctx.text?.includes("<hx-partial")) alertBox.textContent = problem;
});
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
