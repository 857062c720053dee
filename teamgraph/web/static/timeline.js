// The debugger's timeline. The policy forbids style attributes, so its bars are placed from here.

const MOST_ZOOM = 256;
const TICK_WIDTH = 64;

export class Timeline {
  #zoom = 1;
  #scroll = 0;

  constructor(part) {
    this.part = part;
    part.addEventListener("scroll", ({ target }) => (this.#scroll = target.scrollLeft), true);
    part.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    part.addEventListener("keydown", ({ key }) => this.press({ "+": "in", "=": "in", "-": "out", 0: "fit" }[key]));
    addEventListener("resize", () => this.#resize());
  }

  get #box() {
    return this.part.querySelector(".timeline");
  }

  /** Lay out what the server has just sent. */
  draw() {
    if (!this.#box) return;
    for (const lane of this.part.querySelectorAll("[data-rows]")) lane.style.setProperty("--rows", lane.dataset.rows);
    for (const bar of this.part.querySelectorAll("[data-box]")) {
      const [left, width, row] = bar.dataset.box.split(" ");
      bar.style.left = `min(${100 * left}%, 100% - 3px)`;
      bar.style.width = `${100 * width}%`;
      bar.style.setProperty("--row", row);
    }
    this.#resize();
    this.#box.scrollLeft = this.#scroll;
  }

  /** Ring the chosen step, and fade those that are not in `found`, if that is a set. */
  mark(index, found) {
    for (const bar of this.part.querySelectorAll(".lanes [data-step-to]:not(.wait, .said)")) {
      bar.classList.toggle("chosen", bar.dataset.stepTo === index);
      bar.classList.toggle("faded", found !== null && !found.has(bar.dataset.stepTo));
    }
  }

  showChosen() {
    const bar = this.part.querySelector(".span.chosen")?.getBoundingClientRect();
    if (!bar) return;
    const { left, right } = this.#visibleTrack();
    if (bar.right < left || bar.left > right) this.#box.scrollLeft += bar.left - (left + right) / 2;
    const box = this.#box.getBoundingClientRect();
    if (bar.top < box.top || bar.bottom > box.bottom) this.#box.scrollTop += bar.top - box.top - box.height / 2;
  }

  press(button) {
    const factor = { in: 2, out: 1 / 2, fit: 0 }[button];
    if (factor === undefined || !this.#box) return;
    const { left, right } = this.#visibleTrack();
    const chosen = this.part.querySelector(".span.chosen")?.getBoundingClientRect().left;
    this.#zoomAt(left <= chosen && chosen <= right ? chosen : (left + right) / 2, factor);
  }

  #onWheel(event) {
    if (!event.ctrlKey || !this.#box) return; // a pinch on a trackpad comes as this too
    event.preventDefault();
    this.#zoomAt(event.clientX, Math.exp(-event.deltaY / 150));
  }

  #visibleTrack() {
    const left = this.part.querySelector(".name").getBoundingClientRect().right;
    return { left, right: this.#box.getBoundingClientRect().right };
  }

  #zoomAt(x, factor) {
    const track = this.part.querySelector(".track");
    const before = track.getBoundingClientRect();
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), MOST_ZOOM);
    this.#resize();
    const after = track.getBoundingClientRect();
    this.#box.scrollLeft += after.left + ((x - before.left) / before.width) * after.width - x;
  }

  /** The axis has more labels than fit, so only every second, fourth or eighth is shown. */
  #resize() {
    if (!this.#box) return;
    this.#box.style.setProperty("--zoom", this.#zoom);
    const ticks = this.part.querySelectorAll(".axis small");
    const fitting = ticks[0].parentElement.clientWidth / TICK_WIDTH;
    const every = 2 ** Math.max(Math.ceil(Math.log2(ticks.length / fitting)), 0);
    ticks.forEach((tick, place) => (tick.hidden = place % every > 0));
  }
}
