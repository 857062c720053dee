// The message box: Enter sends, @ offers names, and chosen files are listed.

import { on } from "./page.js";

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
  offer(box);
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

function listFiles(form) {
  const label = form.querySelector("[data-files]");
  const names = [...form.elements.files.files].map((file) => file.name);
  label.textContent = names.join(", ") || label.dataset.files;
}

on("change", ".composer [type=file]", (input) => listFiles(input.form));
on("htmx:after:request", "form[data-clears]", (form, { detail }) => {
  if (detail.ctx.response.status < 400) {
    form.reset();
    listFiles(form);
  }
});
