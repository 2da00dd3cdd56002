// The period that the chart shows. All times are microseconds since the scenario began.

const NARROWEST_VIEW = 20_000;
const PIXELS_PER_TICK = 80;

/** @param {number} value @param {number} low @param {number} high */
function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Formats a duration to three digits. @param {number} micros */
function duration(micros) {
  const [value, unit] = micros > 0 && micros < 999_500 ? [micros / 1e3, "ms"] : [micros / 1e6, "s"];
  return `${value < 100 ? Number(value.toPrecision(3)) : Math.round(value)} ${unit}`;
}

/** Formats an instant, or a period if `to` is not null. @param {number} from @param {number | null} to */
function formatTime(from, to) {
  const start = (from / 1e6).toFixed(3);
  return to === null ? `${start} s` : `${start} to ${(to / 1e6).toFixed(3)} s`;
}

class View {
  /** @param {number} start @param {number} end @param {() => void} changed */
  constructor(start, end, changed) {
    this.start = start;
    this.end = end;
    this.length = end - start;
    this.changed = changed;
    this.from = start;
    this.to = end;
    /** The width of a track, in pixels. */
    this.width = 1;
  }

  get span() {
    return this.to - this.from;
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.from) / this.span) * this.width;
  }

  /** @param {number} x */
  time(x) {
    return this.from + (clamp(x, 0, this.width) / this.width) * this.span;
  }

  /** Shows this period, moved or resized if necessary to fit within the run. @param {number} from @param {number} to */
  show(from, to) {
    const span = clamp(to - from, NARROWEST_VIEW, this.length);
    this.from = clamp((from + to - span) / 2, this.start, this.end - span);
    this.to = this.from + span;
    this.changed();
  }

  /** Magnifies by `factor`, keeping `pivot` where it is on the screen. @param {number} factor @param {number} [pivot] */
  zoom(factor, pivot = this.from + this.span / 2) {
    const span = clamp(this.span / factor, NARROWEST_VIEW, this.length);
    const from = pivot - ((pivot - this.from) / this.span) * span;
    this.show(from, from + span);
  }

  /** Moves the view by a fraction of its width. A negative fraction moves it earlier. @param {number} fraction */
  pan(fraction) {
    this.show(this.from + this.span * fraction, this.to + this.span * fraction);
  }

  /** Pans to the period, unless part of it is already visible. @param {number} from @param {number} to */
  panTo(from, to) {
    if (to < this.from || from > this.to) this.show(from - this.span / 2, from + this.span / 2);
  }

  /** Fills the view with the period and a little around it. @param {number} from @param {number} to */
  zoomTo(from, to) {
    const margin = to > from ? (to - from) * 0.15 : Math.min(this.length / 8, 2e6);
    this.show(from - margin, to + margin);
  }

  /** Returns round times for the axis. @returns {{at: number, label: string}[]} */
  ticks() {
    const minStep = (this.span / this.width) * PIXELS_PER_TICK;
    const power = 10 ** Math.floor(Math.log10(minStep));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= minStep) ?? 10);
    const decimals = clamp(6 - Math.floor(Math.log10(step)), 0, 6);
    const ticks = [];
    for (let at = Math.ceil(this.from / step) * step; at <= this.to; at += step) {
      ticks.push({ at, label: `${(at / 1e6).toFixed(decimals)} s` });
    }
    return ticks;
  }
}
