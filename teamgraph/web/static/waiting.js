// What waits for the user: the count in the bar, desktop notifications, and the time left.

import { on } from "./page.js";

const inbox = document.querySelector("[data-inbox]");
const NOTIFIED = "teamgraph.notified"; // shared by tabs, so that each thing is announced once

async function lookForRequirements() {
  if (document.hidden && window.Notification?.permission !== "granted") return;
  const response = await fetch(inbox.dataset.inbox).catch(() => null);
  if (!response?.ok) return;
  const waiting = await response.json();
  Object.assign(inbox.querySelector(".count"), { textContent: waiting.length, hidden: !waiting.length });
  if (window.Notification?.permission !== "granted") return;
  const notified = JSON.parse(localStorage.getItem(NOTIFIED) ?? "[]");
  const fresh = waiting.filter(({ id }) => !notified.includes(id));
  localStorage.setItem(NOTIFIED, JSON.stringify([...notified, ...fresh.map(({ id }) => id)].slice(-500)));
  for (const { id, team, message, address } of fresh.slice(0, 5)) {
    new Notification(`${team} needs you`, { body: message, tag: id }).onclick = () => {
      focus();
      if (location.pathname !== address) open(address);
    };
  }
}

function timeLeft(seconds) {
  if (seconds <= 0) return "Expired";
  if (seconds >= 2 * 3600) return `${Math.floor(seconds / 3600)} hours left`;
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`;
}

function tick() {
  for (const time of document.querySelectorAll("time[data-left]")) {
    time.textContent = timeLeft(Math.ceil((Date.parse(time.dateTime) - Date.now()) / 1000));
  }
  for (const time of document.querySelectorAll("time[data-local]")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
  for (const button of document.querySelectorAll("[data-notify]")) {
    button.hidden = window.Notification?.permission !== "default";
  }
}

on("click", "[data-notify]", () => Notification.requestPermission().then(tick));
document.addEventListener("htmx:after:swap", tick);

const cards = document.getElementById("cards");
if (cards) {
  new MutationObserver(lookForRequirements).observe(cards, { childList: true });
  // The second half of a double click could land on the next card, unread.
  on("click", ".ask button", (_, event) => event.detail > 1 && event.preventDefault());
  // Enter on a checkbox would send its form, and so approve.
  on("keydown", ".call-form input", (_, event) => event.key === "Enter" && event.preventDefault());
}

if (inbox) {
  tick();
  lookForRequirements();
  setInterval(tick, 1000);
  setInterval(lookForRequirements, 5000);
}
