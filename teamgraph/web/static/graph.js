// A drawing that pans and zooms, by mouse, touch and keyboard. It keeps its place when it is redrawn.

const READABLE = 1; // the scale at which the smallest text has 10 pixels
const LARGEST = 4;
const DRAG_PIXELS = 5;
const KEY_PIXELS = 60;
const MOVES = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": "in", "=": "in", "-": "out", 0: "fit" };

export class Graph {
  #x = 0;
  #y = 0;
  #scale = READABLE;
  #isMoved = false;
  #dragged = 0;
  #pointers = new Map();

  /** `onPick` gets the node that is clicked. */
  constructor(box, onPick) {
    this.box = box;
    box.addEventListener("pointerdown", (event) => this.#onDown(event));
    addEventListener("pointermove", (event) => this.#onMove(event));
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, ({ pointerId }) => this.#pointers.delete(pointerId));
    }
    box.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    box.addEventListener("keydown", (event) => this.#onKey(event, onPick));
    box.addEventListener("focusin", ({ target }) => target.matches("g:focus-visible") && this.#show(target));
    box.addEventListener("click", ({ target }) => {
      const node = target.closest("[data-path]");
      if (node && this.#dragged < DRAG_PIXELS) onPick(node);
    });
    addEventListener("resize", () => this.draw());
  }

  get #svg() {
    return this.box.querySelector("svg");
  }

  /** Place what the server has just sent. */
  draw() {
    const svg = this.#svg;
    if (!svg) return;
    svg.setAttribute("role", "group");
    for (const node of svg.querySelectorAll("[data-path]")) {
      node.setAttribute("tabindex", "0");
      node.setAttribute("role", "button");
    }
    this.box.style.setProperty("--height", `${svg.viewBox.baseVal.height * 1.2}px`);
    if (!this.#isMoved) this.#centre(Math.max(this.#fittingScale(), READABLE));
    this.#apply();
    if (!this.#isMoved) this.#show(this.#mainNode() ?? svg.querySelector(".node"));
  }

  showCurrent() {
    this.#show(this.#mainNode());
  }

  #mainNode() {
    return this.box.querySelector(".node.chosen") ?? this.box.querySelector(".node:is(.current, .waiting)");
  }

  forgetPlace() {
    this.#isMoved = false;
  }

  press(button) {
    if (!this.#svg) return;
    if (button === "fit") {
      this.#centre(this.#fittingScale());
      this.#move(0, 0);
    } else {
      this.#zoom(button === "in" ? 1.4 : 1 / 1.4, this.box.clientWidth / 2, this.box.clientHeight / 2);
    }
  }

  #fittingScale() {
    const { width, height } = this.#svg.viewBox.baseVal;
    return Math.min(this.box.clientWidth / width, this.box.clientHeight / height, 1.4);
  }

  #centre(scale) {
    const { width, height } = this.#svg.viewBox.baseVal;
    this.#scale = scale;
    this.#x = Math.max(this.box.clientWidth - width * scale, 0) / 2;
    this.#y = Math.max(this.box.clientHeight - height * scale, 0) / 2;
  }

  /** Bring a node to the middle, if any of it is out of sight. */
  #show(node) {
    if (!node) return;
    const box = this.box.getBoundingClientRect();
    const { left, right, top, bottom } = node.getBoundingClientRect();
    const { width, height } = this.#svg.getBoundingClientRect();
    const toMiddle = (at, start, end, size, from, to) => {
      if (start >= from && end <= to) return at;
      return Math.min(Math.max(at + (from + to - start - end) / 2, to - from - size), Math.max(to - from - size, 0));
    };
    this.#x = toMiddle(this.#x, left, right, width, box.left, box.right);
    this.#y = toMiddle(this.#y, top, bottom, height, box.top, box.bottom);
    this.#apply();
  }

  /** Some of the drawing always stays in the box. */
  #apply() {
    const svg = this.#svg;
    const width = svg.viewBox.baseVal.width * this.#scale;
    const height = svg.viewBox.baseVal.height * this.#scale;
    this.#x = Math.min(Math.max(this.#x, KEY_PIXELS - width), this.box.clientWidth - KEY_PIXELS);
    this.#y = Math.min(Math.max(this.#y, KEY_PIXELS - height), this.box.clientHeight - KEY_PIXELS);
    Object.assign(svg.style, { left: `${this.#x}px`, top: `${this.#y}px`, width: `${width}px`, height: `${height}px` });
  }

  #move(right, down) {
    this.#x += right;
    this.#y += down;
    this.#isMoved = true;
    this.#apply();
  }

  /** The point at `x` and `y` of the box stays where it is. */
  #zoom(factor, x, y) {
    const before = this.#scale;
    this.#scale = Math.min(Math.max(before * factor, Math.min(this.#fittingScale(), 0.5)), LARGEST);
    const growth = this.#scale / before - 1;
    this.#move((this.#x - x) * growth, (this.#y - y) * growth);
  }

  #pointOf({ clientX, clientY }) {
    const { left, top } = this.box.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }

  #onDown(event) {
    if (event.button !== 0 || !this.#svg) return;
    if (!this.#pointers.size) this.#dragged = 0;
    this.#pointers.set(event.pointerId, this.#pointOf(event));
  }

  #onMove(event) {
    const from = this.#pointers.get(event.pointerId);
    if (!from || !this.#svg) return;
    const to = this.#pointOf(event);
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    const other = [...this.#pointers.values()].find((point) => point !== from);
    this.#pointers.set(event.pointerId, to);
    this.#dragged += distance(from, to);
    if (other) this.#zoom(distance(to, other) / (distance(from, other) || 1), other.x, other.y);
    else this.#move(to.x - from.x, to.y - from.y);
  }

  #onWheel(event) {
    if (!this.#svg || !event.cancelable) return; // the page was already scrolling when it got here
    event.preventDefault();
    const { x, y } = this.#pointOf(event);
    this.#zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), x, y);
  }

  #onKey(event, onPick) {
    const { key, target } = event;
    if (!this.#svg || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in MOVES) this.#move(...MOVES[key].map((sign) => sign * KEY_PIXELS));
    else if (key in ZOOMS) this.press(ZOOMS[key]);
    else if (["Enter", " "].includes(key) && target.dataset.path) onPick(target);
    else return;
    event.preventDefault();
  }
}
