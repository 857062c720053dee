// The pages that set up a team. The server draws each of them again after every action, and this
// sees to it that nothing typed or clicked meanwhile is lost. It is not deferred, so misses nothing.

(() => {
  const FIELDS = "input, textarea, select, button";
  /** The fields that were changed since their form was last sent. */
  let changed = new Set();
  /** The request under way: its form, the fields that it took along, and what had the focus. */
  let sending = null;
  /** What was pressed during it. */
  let queue = [];
  let isLeaving = false;
  let tabsScrolled = 0;

  /** What a control is known by, from one drawing of the page to the next. */
  function keyOf(control) {
    const isChoice = control.matches("button, [type=radio], [type=checkbox]");
    return JSON.stringify([control.form?.dataset.item, control.name, isChoice && control.value]);
  }

  function controls() {
    return new Map([...document.querySelectorAll(`#main :is(${FIELDS})`)].map((one) => [keyOf(one), one]));
  }

  function differs(field) {
    if (field.matches("select")) return [...field.options].some((option) => option.selected !== option.defaultSelected && option.index);
    if (field.matches("[type=radio], [type=checkbox]")) return field.checked !== field.defaultChecked;
    return field.value !== field.defaultValue;
  }

  function noteChange(field) {
    changed.add(field);
    document.querySelector("[data-saved]")?.remove();
    document.querySelector("[data-not-saved]")?.removeAttribute("hidden");
  }

  function lock(form, isLocked) {
    for (const part of form.querySelectorAll(":scope > :not(footer, button, input)")) part.inert = isLocked;
  }

  function focus(control, old) {
    control?.focus({ preventScroll: true });
    if (control?.selectionStart != null) control.setSelectionRange(old.selectionStart, old.selectionEnd);
  }

  /** Bring what the person was doing in the old page over to the new one. */
  function carryOver(old) {
    const found = controls();
    const fields = changed;
    changed = new Set();
    for (const field of fields) {
      const next = found.get(keyOf(field));
      if (!next) continue;
      if (field.type === "file") next.files = field.files;
      else Object.assign(next, { value: field.value, checked: field.checked });
      noteChange(next);
    }
    const opened = new Map([...old.querySelectorAll("details[data-item]")].map((one) => [one.dataset.item, one.open]));
    for (const details of document.querySelectorAll("details[data-item]")) {
      details.open = opened.get(details.dataset.item) ?? details.open;
    }
    const dialog = old.querySelector("dialog[open]");
    if (dialog && !dialog.contains(sending?.form)) document.getElementById(dialog.id)?.showModal();
    const focused = sending?.focused;
    const givesWay = focused?.matches("button") && document.querySelector(".setup [autofocus]");
    if (focused?.matches(FIELDS) && !givesWay) focus(found.get(keyOf(focused)), focused);
    document.querySelector(".tabs")?.scrollTo(tabsScrolled, 0);
    const stepper = document.querySelector("[data-step]");
    if (stepper && stepper.dataset.step !== old.querySelector("[data-step]")?.dataset.step) {
      scrollTo(0, 0);
      stepper.focus({ preventScroll: true });
    }
  }

  function prepare() {
    for (const field of document.querySelectorAll("[data-timezone]")) {
      field.defaultValue = Intl.DateTimeFormat().resolvedOptions().timeZone;
    }
    const address = document.querySelector("[data-address]")?.dataset.address;
    if (address) history.replaceState(null, "", address);
  }

  function pressNext() {
    while (queue.length && !sending) {
      const button = controls().get(queue.shift());
      button?.form.requestSubmit(button);
    }
  }

  document.addEventListener("input", ({ target }) => target.form?.dataset.item && noteChange(target));
  document.addEventListener("change", ({ target }) => {
    if (target.closest("[data-redraw]")) target.form.querySelector("[value=redraw]").click();
  });

  // One request at a time, since each starts from the page that the last one drew.
  document.addEventListener("submit", (event) => {
    if (!sending) return;
    event.preventDefault();
    event.stopPropagation();
    const isRepeat = event.target === sending.form && (sending.leaves || !event.target.matches(".setup"));
    if (!isRepeat) queue.push(keyOf(event.submitter));
  }, true);

  document.addEventListener("htmx:before:request", ({ target: form, detail }) => {
    if (!form.matches("form")) return;
    const leaves = detail.ctx.request.submitter?.hasAttribute("data-leaves");
    const taken = [...changed].filter((field) => field.form === form);
    sending = { ctx: detail.ctx, form, taken, leaves, focused: document.activeElement };
    for (const field of taken) changed.delete(field);
    if (leaves) lock(form, true);
  });
  document.addEventListener("htmx:after:request", ({ detail }) => {
    if (detail.ctx === sending?.ctx) isLeaving = detail.ctx.response.headers.has("HX-Redirect");
  });
  document.addEventListener("htmx:before:swap", () => {
    if (sending && !sending.leaves) sending.focused = document.activeElement;
    tabsScrolled = document.querySelector(".tabs")?.scrollLeft;
  });
  document.addEventListener("htmx:finally:request", ({ detail }) => {
    if (detail.ctx !== sending?.ctx || isLeaving) return;
    const { form, taken, leaves, focused } = sending;
    sending = null;
    if (form.isConnected) { // it was refused, or did not arrive
      for (const field of taken) changed.add(field);
      queue = [];
      lock(form, false);
      if (leaves) focused.focus({ preventScroll: true });
    }
    pressNext();
  });

  addEventListener("beforeunload", (event) => {
    const typed = [...changed, ...(sending?.taken ?? [])];
    const isUnsaved = typed.some((field) => field.type !== "search" && differs(field)) || document.querySelector("[data-unsaved]");
    if (isUnsaved && !isLeaving) event.preventDefault();
  });
  // A page that comes back from the browser's cache may be one that was left after a save.
  addEventListener("pageshow", (event) => event.persisted && isLeaving && location.reload());

  document.addEventListener("DOMContentLoaded", () => {
    prepare();
    new MutationObserver((records) => {
      const old = records.flatMap((record) => [...record.removedNodes]).find((node) => node.id === "main");
      if (!old) return;
      prepare();
      carryOver(old);
    }).observe(document.body, { childList: true });
  });
})();
