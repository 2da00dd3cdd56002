// Client latency on a logarithmic scale, above a strip of errors, at the resolution that suits the view.

const PIXELS_PER_BUCKET = 3;
/** A level with few calls in each bucket is noisy, so it is used only once its buckets are this many pixels wide. */
const WIDEST_BUCKET = 12;
const CALLS_PER_BUCKET = 5;
/** Heights within the track, in pixels from its top. */
const PLOT = { top: 10, bottom: 96, errorsTop: 103, errorsBottom: 122 };

/** @param {Bucket} bucket @param {number} width @returns {Item} */
function describeBucket([index, served, failed, median, p99, slowest], width) {
  const latencies = `median ${duration(median)}, p99 ${duration(p99)}, slowest ${duration(slowest)}`;
  return {
    from: index * width,
    to: (index + 1) * width,
    style: failed ? "bad" : "good",
    label: `${served} served, ${failed} failed`,
    details: served ? [latencies] : [],
  };
}

/** @implements {Lane} */
class LatencyLane {
  /** @param {Level[]} levels The finest first. */
  constructor(levels) {
    this.name = "calls that started";
    this.levels = levels;
    /** @type {Level | undefined} */
    this.level = undefined;
    /** @type {Item[]} */
    this.items = [];
    this.cursorTime = 0;
    this.calls = levels[0].buckets.reduce((sum, [, served, failed]) => sum + served + failed, 0);

    // The scale is in whole powers of ten and is the same at every zoom, so that heights can be compared.
    const latencies = levels[0].buckets.flatMap(([, served, , median, p99]) => (served ? [median, p99] : []));
    const exponents = latencies.length ? latencies.map((micros) => Math.log10(Math.max(micros, 100))) : [3];
    this.lowest = Math.floor(exponents.reduce((a, b) => Math.min(a, b)));
    this.highest = Math.max(Math.ceil(exponents.reduce((a, b) => Math.max(a, b))), this.lowest + 1);

    const heading = create("span", "", "latency");
    heading.append(create("small", "key-median", "median"), create("small", "key-tail", "p99"), create("small", "key-errors", "errors"));
    const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    svg.setAttribute("aria-hidden", "true");
    const path = (/** @type {string} */ name) => {
      const element = svg.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "path"));
      element.setAttribute("class", name);
      return element;
    };
    this.paths = { rules: path("rules"), tail: path("tail"), median: path("median"), errors: path("errors") };
    this.cursor = create("div", "cursor");
    this.cursor.tabIndex = -1;
    this.cursor.setAttribute("role", "button");
    const track = create("div", "track");
    track.append(svg, this.cursor);
    for (const micros of this.decades()) {
      track.appendChild(create("span", "scale", duration(micros))).style.top = `${this.y(micros)}px`;
    }
    this.row = create("div", "lane latency");
    this.row.append(heading, track);
  }

  decades() {
    return Array.from({ length: this.highest - this.lowest + 1 }, (_, power) => 10 ** (this.lowest + power));
  }

  /** @param {number} micros */
  y(micros) {
    const fraction = (Math.log10(Math.max(micros, 1)) - this.lowest) / (this.highest - this.lowest);
    return PLOT.bottom - clamp(fraction, 0, 1) * (PLOT.bottom - PLOT.top);
  }

  /** @param {View} view */
  levelFor(view) {
    const suits = (/** @type {Level} */ level) => {
      const pixels = (level.width / view.span) * view.width;
      return pixels >= WIDEST_BUCKET || (pixels >= PIXELS_PER_BUCKET && this.calls >= level.buckets.length * CALLS_PER_BUCKET);
    };
    return this.levels.find(suits) ?? this.levels[this.levels.length - 1];
  }

  /** @param {View} view */
  draw(view) {
    const level = this.levelFor(view);
    if (level !== this.level) {
      this.level = level;
      this.items = level.buckets.map((bucket) => describeBucket(bucket, level.width));
    }
    const shown = level.buckets.filter(([index]) => (index + 1) * level.width >= view.from && index * level.width <= view.to);
    const mostErrors = level.buckets.reduce((most, [, , failed]) => Math.max(most, failed), 1);
    let median = "";
    let tail = "";
    let errors = "";
    let previous = NaN;
    for (const [index, served, failed, p50, p99] of shown) {
      const left = view.x(index * level.width);
      const right = view.x((index + 1) * level.width);
      if (served) {
        // The line breaks where nothing was served, so that an outage shows as a gap.
        median += `${index === previous + 1 ? "L" : "M"}${left} ${this.y(p50)}H${right}`;
        tail += `M${left} ${this.y(p50)}V${this.y(p99)}H${right}V${this.y(p50)}Z`;
        previous = index;
      }
      if (failed) {
        const height = Math.max(4, (failed / mostErrors) * (PLOT.errorsBottom - PLOT.errorsTop));
        errors += `M${left} ${PLOT.errorsBottom}v${-height}H${Math.max(right - 1, left + 1)}v${height}Z`;
      }
    }
    const rules = [...this.decades().map((micros) => this.y(micros)), PLOT.errorsBottom];
    this.paths.rules.setAttribute("d", rules.map((y) => `M0 ${Math.round(y) + 0.5}H${view.width}`).join(""));
    this.paths.median.setAttribute("d", median);
    this.paths.tail.setAttribute("d", tail);
    this.paths.errors.setAttribute("d", errors);
    this.element(nearest(this.items, this.cursorTime), view);
  }

  /** Moves the lane's single cursor to a bucket, and returns the cursor. @param {number} index @param {View} view */
  element(index, view) {
    const { from, to, label } = this.items[index];
    this.cursorTime = from;
    placeSpan(this.cursor, view, from, to ?? from);
    this.cursor.setAttribute("aria-label", `${this.name}: ${label}, ${formatTime(from, to)}`);
    return this.cursor;
  }

  /** @param {Element} target @param {number} time */
  indexAt(target, time) {
    return target.closest(".track") ? nearest(this.items, time) : -1;
  }
}
