// Lanes of bars and pins. Text from the history reaches the page only through `textContent` and attributes.

/**
 * @typedef {object} Item A period, or an instant if `to` is null.
 * @property {number} from
 * @property {number | null} to
 * @property {string} style
 * @property {string} label
 * @property {string[]} details
 * @property {string} [anchor] The ID of the element on the page that has more details.
 *
 * @typedef {{group: string, name: string, items: Item[]}} LaneData
 * @typedef {[index: number, served: number, failed: number, median: number, p99: number, slowest: number]} Bucket
 * @typedef {{width: number, buckets: Bucket[]}} Level
 * @typedef {{start: number, end: number, lanes: LaneData[], levels: Level[]}} ChartData
 *
 * @typedef {object} Lane A row of the chart.
 * @property {string} name
 * @property {HTMLElement} row
 * @property {Item[]} items In order of time.
 * @property {(view: View) => void} draw
 * @property {(index: number, view: View) => HTMLElement} element Returns the element that shows an item.
 * @property {(target: Element, time: number) => number} indexAt Returns the index of the item under the pointer, or -1.
 */

const PIXELS_PER_CHARACTER = 6.5;
/** An item is hidden if it ends within this many pixels of another with the same style. That makes drawing faster. */
const MIN_GAP = 4;

/** @param {string} tag @param {string} className @param {string} [text] */
function create(tag, className, text = "") {
  const element = document.createElement(tag);
  element.className = className;
  element.textContent = text;
  return element;
}

/**
 * Positions the element to cover a period, and returns its width in pixels.
 * @param {HTMLElement} element @param {View} view @param {number} from @param {number} to
 */
function placeSpan(element, view, from, to) {
  const left = clamp(view.x(from), 0, view.width);
  const width = clamp(view.x(to), 0, view.width) - left;
  element.style.left = `${left}px`;
  element.style.width = `${width}px`;
  return width;
}

/** Returns the index of the item that covers `time`, or else of the closest item. @param {Item[]} items @param {number} time */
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
      const element = create("div", `item offscreen ${item.to === null ? "pin" : "bar"} ${item.style}`);
      element.append(create("span", "", item.label));
      element.tabIndex = -1;
      element.setAttribute("role", "button");
      element.setAttribute("aria-label", `${name}: ${item.label}, ${formatTime(item.from, item.to)}`);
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
    /** The right edge, in pixels, of the items and labels drawn so far. */
    let occupiedTo = 0;
    /** Where the last item of each style ended. @type {Map<string, number>} */
    const drawn = new Map();
    this.items.forEach((item, index) => {
      const element = this.elements[index];
      const isOffscreen = (item.to ?? item.from) < view.from || item.from > view.to;
      element.classList.toggle("offscreen", isOffscreen);
      if (isOffscreen) return;
      const right = view.x(item.to ?? item.from);
      const covered = Math.abs(right - (drawn.get(item.style) ?? -Infinity)) < MIN_GAP;
      element.classList.toggle("covered", covered);
      if (!covered) drawn.set(item.style, right);
      if (item.to !== null) {
        const width = placeSpan(element, view, item.from, item.to);
        element.classList.toggle("no-label", width < 48);
        element.classList.toggle("no-icon", width < 13);
        occupiedTo = right;
        return;
      }
      // A pin's label goes to its right, or else to its left, or else only into the detail box.
      const x = view.x(item.from);
      const needed = item.label.length * PIXELS_PER_CHARACTER + 24;
      const next = Math.min(view.x(this.items[index + 1]?.from ?? Infinity), view.width);
      const fitsRight = x + needed <= next;
      const fitsLeft = next === view.width && x - needed >= occupiedTo;
      element.style.left = `${x}px`;
      element.classList.toggle("flipped", !fitsRight && fitsLeft);
      element.classList.toggle("no-label", !fitsRight && !fitsLeft);
      occupiedTo = fitsRight ? x + needed : x;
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
