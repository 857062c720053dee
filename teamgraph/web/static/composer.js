// The message box: Enter sends, @ offers names, and nothing typed or attached is lost.

import { askBeforeLeaving, on } from "./page.js";

const BOX = ".composer textarea[name=text]";
const list = () => document.getElementById("suggestions");

function offer(box) {
  const typed = /^\s*@(\S*)$/.exec(box.value)?.[1].toLowerCase();
  const kinds = { member: box.dataset.members, "new thread": box.dataset.teams };
  const options = Object.entries(typed === undefined ? {} : kinds).flatMap(([kind, names]) =>
    JSON.parse(names)
      .filter((name) => name.toLowerCase().startsWith(typed))
      .map((name) => optionFor(name, kind)),
  );
  list().replaceChildren(...options);
  list().hidden = !options.length;
  select(box, 0);
}

function optionFor(name, kind) {
  const option = Object.assign(document.createElement("li"), { role: "option" });
  option.dataset.name = name;
  option.append(name, Object.assign(document.createElement("small"), { textContent: kind }));
  return option;
}

function select(box, place) {
  box.removeAttribute("aria-activedescendant");
  [...list().children].forEach((option, index, all) => {
    option.id = `suggestion-${index}`;
    option.ariaSelected = String(index === (place + all.length) % all.length);
    if (option.ariaSelected === "true") box.setAttribute("aria-activedescendant", option.id);
  });
}

function take(option) {
  const box = document.querySelector(BOX);
  box.value = `@${option.dataset.name} `;
  box.focus();
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

on("input", BOX, offer);
on("click", ".suggestions li", take);
on("keydown", BOX, (box, event) => {
  if (event.isComposing || event.shiftKey) return;
  const options = list().hidden ? [] : [...list().children];
  const place = options.findIndex((option) => option.ariaSelected === "true");
  const send = () => event.repeat || box.form.requestSubmit();
  const keys = options.length
    ? {
        ArrowDown: () => select(box, place + 1),
        ArrowUp: () => select(box, place - 1),
        Enter: () => take(options[place]),
        Tab: () => take(options[place]),
        Escape: () => (list().hidden = true),
      }
    : matchMedia("(hover: none)").matches // a phone's keyboard has no other way to a new line
      ? {}
      : { Enter: send };
  if (keys[event.key]) {
    event.preventDefault();
    keys[event.key]();
  }
});

// Text is kept by the tab, so it is there again after a reload or a look at another page.
const keyOf = (box, path) => JSON.stringify(["teamgraph.text", box.dataset.user, path]);
const ownKey = (box) => keyOf(box, location.pathname + box.defaultValue);

function keep(key, text) {
  try {
    if (text) sessionStorage.setItem(key, text);
    else sessionStorage.removeItem(key);
    return true;
  } catch {
    return false; // it is full, or not allowed
  }
}

function kept(key) {
  try {
    return sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

let attached = [];

function attach(form, files) {
  attached = files;
  const chosen = new DataTransfer();
  for (const file of files) chosen.items.add(file);
  form.elements.files.files = chosen.files;
  form.querySelector(".attached").replaceChildren(...files.map((file) => chipFor(form, file)));
}

function chipFor(form, file) {
  const remove = Object.assign(document.createElement("button"), {
    type: "button",
    className: "plain",
    textContent: "×",
    ariaLabel: `Remove ${file.name}`,
    onclick: () => attach(form, attached.filter((other) => other !== file)),
  });
  const chip = Object.assign(document.createElement("li"), { className: "tag" });
  chip.append(Object.assign(document.createElement("span"), { className: "cut", textContent: file.name }), remove);
  return chip;
}

/** Take out what has been sent, and leave what was typed or attached meanwhile. */
function clearSent(box, sent, nextPage) {
  if (box.value.startsWith(sent.text)) box.value = box.value.slice(sent.text.length);
  attach(box.form, attached.filter((file) => !sent.files.includes(file)));
  if (nextPage && keep(keyOf(box, nextPage), box.value)) box.value = "";
  keep(ownKey(box), box.value);
}

const box = document.querySelector(BOX);
if (box) {
  const { form } = box;
  let sent = { text: "", files: [] };
  if (box.value === box.defaultValue) box.value = kept(ownKey(box)) ?? box.value;
  attach(form, [...form.elements.files.files]);
  box.addEventListener("input", () => keep(ownKey(box), box.value));
  form.elements.files.addEventListener("change", ({ target }) => attach(form, [...attached, ...target.files]));
  form.addEventListener("htmx:before:request", () => (sent = { text: box.value, files: attached }));
  form.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
    if (ctx.response.status === 204) clearSent(box, sent, ctx.response.headers.get("HX-Redirect"));
  });
  askBeforeLeaving((staysOnSite) => {
    const isTyped = box.value.trim() && box.value !== box.defaultValue;
    return attached.length || (isTyped && !(staysOnSite && keep(ownKey(box), box.value)));
  });
}
