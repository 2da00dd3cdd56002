// Lanes of bars and pins. Text from the history reaches the page only through `textContent` and attributes.

/**
 * @typedef {object} Item A stretch of time, or with a null `to` a moment.
 * @property {number} from
 * @property {number | null} to
 * @property {string} look
 * @property {string} label
 * @property {string[]} details
 * @property {string} [anchor] The ID of the element that says more.
 *
 * @typedef {{group: string, name: string, items: Item[]}} LaneData
 * @typedef {[index: number, served: number, failed: number, median: number, p99: number, slowest: number]} Bucket
 * @typedef {{width: number, buckets: Bucket[]}} Level
 * @typedef {{end: number, lanes: LaneData[], levels: Level[]}} ChartData
 *
 * @typedef {object} Lane What the pointer and the keyboard move through.
 * @property {string} name
 * @property {HTMLElement} row
 * @property {Item[]} items In order of time.
 * @property {(view: View) => void} draw
 * @property {(index: number, view: View) => HTMLElement} element The element that stands for an item.
 * @property {(target: Element, time: number) => number} indexAt The item under the pointer, or -1.
 */

const PIXELS_PER_CHARACTER = 6.5;
/** An item that ends within this many pixels of a like one adds nothing to the picture, and laying it out takes time. */
const CROWDED = 4;

/** @param {string} tag @param {string} className @param {string} [text] */
function create(tag, className, text = "") {
  const element = document.createElement(tag);
  element.className = className;
  element.textContent = text;
  return element;
}

/** @param {HTMLElement} element @param {View} view @param {number} from @param {number} to @returns {number} Its width. */
function stretch(element, view, from, to) {
  const left = clamp(view.x(from), 0, view.width);
  const width = clamp(view.x(to), 0, view.width) - left;
  element.style.left = `${left}px`;
  element.style.width = `${width}px`;
  return width;
}

/** The item that covers `time`, or else the one closest to it. @param {Item[]} items @param {number} time */
function nearest(items, time) {
  const distance = (/** @type {Item} */ item) => Math.max(item.from - time, time - (item.to ?? item.from), 0);
  return items.reduce((best, item, index) => (distance(item) <= distance(items[best]) ? index : best), 0);
}

/** @implements {Lane} */
class ItemLane {
  /** @param {LaneData} data */
  constructor({ name, items }) {
    this.name = name;
    this.items = items;
    this.elements = items.map((item) => {
      const element = create("div", `item away ${item.to === null ? "pin" : "bar"} ${item.look}`);
      element.append(create("span", "", item.label));
      element.tabIndex = -1;
      element.setAttribute("role", "button");
      element.setAttribute("aria-label", `${name}: ${item.label}, ${when(item.from, item.to)}`);
      return element;
    });
    const heading = create("span", "", name);
    heading.title = name;
    const track = create("div", "track");
    track.append(...this.elements);
    this.row = create("div", "lane");
    this.row.append(heading, track);
  }

  /** @param {View} view */
  draw(view) {
    /** The pixel up to which the lane is taken by what has been drawn. */
    let taken = 0;
    /** Where the last item of each look ended. @type {Map<string, number>} */
    const drawn = new Map();
    this.items.forEach((item, index) => {
      const element = this.elements[index];
      if (element.classList.toggle("away", (item.to ?? item.from) < view.from || item.from > view.to)) return;
      const right = view.x(item.to ?? item.from);
      const covered = Math.abs(right - (drawn.get(item.look) ?? -Infinity)) < CROWDED;
      if (!element.classList.toggle("covered", covered)) drawn.set(item.look, right);
      if (item.to !== null) {
        const width = stretch(element, view, item.from, item.to);
        element.classList.toggle("cramped", width < 48);
        element.classList.toggle("sliver", width < 13);
        taken = right;
        return;
      }
      // A pin's label goes to its right, or else to its left, or else only into the detail box.
      const x = view.x(item.from);
      const needed = item.label.length * PIXELS_PER_CHARACTER + 24;
      const next = Math.min(view.x(this.items[index + 1]?.from ?? Infinity), view.width);
      const fitsRight = x + needed <= next;
      const fitsLeft = next === view.width && x - needed >= taken;
      element.style.left = `${x}px`;
      element.classList.toggle("flipped", !fitsRight && fitsLeft);
      element.classList.toggle("cramped", !fitsRight && !fitsLeft);
      taken = fitsRight ? x + needed : x;
    });
  }

  /** @param {number} index */
  element(index) {
    return this.elements[index];
  }

  /** @param {Element} target */
  indexAt(target) {
    return this.elements.indexOf(/** @type {HTMLElement} */ (target.closest(".item")));
  }
}
