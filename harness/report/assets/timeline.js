// The chart as a whole: drawing, keyboard focus, and the detail box.

/** @typedef {{lane: Lane, index: number}} Position */

class Timeline {
  /** @param {ChartData} data */
  constructor(data) {
    this.chart = byId("chart");
    this.view = new View(data.start, data.end, () => this.draw());
    /** Faults, failures and the longest outage, which are drawn behind every lane. */
    this.highlights = data.lanes
      .flatMap((lane) => lane.items.filter((item) => lane.group === "Scenario" || item.style === "outage"))
      .filter((item) => item.style === "fault" || item.style === "outage" || (item.style === "bad" && item.to === null));
    /** @type {Lane[]} */
    this.lanes = [];
    data.lanes.forEach((lane, position) => {
      if (lane.group !== data.lanes[position - 1]?.group) {
        this.chart.append(create("h3", "", lane.group));
        if (lane.group === "Clients") this.add(new LatencyLane(data.levels));
      }
      this.add(new ItemLane(lane));
    });
    this.draw();
    /** The item that is the chart's only tab stop. `time` finds it again after zooming changes the latency buckets. */
    this.current = { lane: this.lanes[0], index: 0, time: this.lanes[0].items[0].from };
    this.tabStop = this.lanes[0].element(0, this.view);
    this.tabStop.tabIndex = 0;
  }

  /** @param {Lane} lane */
  add(lane) {
    this.lanes.push(lane);
    this.chart.append(lane.row);
  }

  draw() {
    const { view } = this;
    view.width = Math.max(byId("ticks").clientWidth, 1);
    for (const lane of this.lanes) lane.draw(view);
    const placeAt = (/** @type {HTMLElement} */ element, /** @type {number} */ time) => {
      element.style.left = `${view.x(time)}px`;
      return element;
    };
    const ticks = view.ticks();
    const highlights = this.highlights.filter((item) => (item.to ?? item.from) >= view.from && item.from <= view.to).map((item) => {
      const element = create("i", item.style);
      placeSpan(element, view, item.from, item.to ?? item.from);
      return element;
    });
    byId("ticks").replaceChildren(...ticks.map((tick) => placeAt(create("span", "", tick.label), tick.at)));
    byId("backdrop").replaceChildren(...ticks.map((tick) => placeAt(create("i", "gridline"), tick.at)), ...highlights);
    byId("range").textContent = formatTime(view.from, view.to);
    byId("detail").hidden = true;
    if (!this.current) return;
    if (this.current.lane instanceof LatencyLane) this.current.index = nearest(this.current.lane.items, this.current.time);
    if (this.tabStop.matches(":focus:not(.offscreen)")) this.showDetail(this.current);
  }

  /** Moves the tab stop and the focus, panning if need be. @param {Position} position */
  focus({ lane, index }) {
    const { from, to } = lane.items[index];
    const previous = this.tabStop;
    this.current = { lane, index, time: from };
    this.tabStop = lane.element(index, this.view);
    this.tabStop.tabIndex = 0;
    if (previous !== this.tabStop) previous.tabIndex = -1;
    this.view.panTo(from, to ?? from);
    this.tabStop.focus();
    this.showDetail(this.current);
  }

  /** Gives the keys to the chart, and moves neither the view nor the page. */
  focusChart() {
    this.chart.focus({ preventScroll: true });
  }

  /** Shows the detail box beside an item. @param {Position} position @param {number} [pointerX] */
  showDetail({ lane, index }, pointerX) {
    const { from, to, label, details } = lane.items[index];
    const detail = byId("detail");
    const time = formatTime(from, to) + (to === null ? "" : ` (${duration(to - from)})`);
    detail.replaceChildren(create("p", "quiet", `${lane.name}, ${time}`), create("strong", "", label), ...details.map((text) => create("p", "", text)));
    detail.hidden = false;
    const element = lane.element(index, this.view);
    element.setAttribute("aria-describedby", "detail");
    const box = element.getBoundingClientRect();
    const { clientWidth, clientHeight } = document.documentElement;
    const below = box.bottom + 8;
    detail.style.left = `${clamp((pointerX ?? box.left) - 12, 8, clientWidth - detail.offsetWidth - 8)}px`;
    detail.style.top = `${below + detail.offsetHeight < clientHeight ? below : box.top - 8 - detail.offsetHeight}px`;
  }

  /** Jumps to the item's details on the page. If there are none, zooms to the item. @param {Position} position */
  open({ lane, index }) {
    const { from, to, anchor } = lane.items[index];
    const target = anchor ? document.getElementById(anchor) : null;
    if (!target) return this.view.zoomTo(from, to ?? from);
    location.hash = target.id;
    target.focus();
  }

  /** Zooms to the item that belongs to an element of the page. @param {string | undefined} anchor */
  reveal(anchor) {
    for (const lane of this.lanes) {
      const index = lane.items.findIndex((item) => item.anchor === anchor);
      if (index < 0) continue;
      const { from, to } = lane.items[index];
      this.view.zoomTo(from, to ?? from);
      return this.focus({ lane, index });
    }
  }

  /** Returns the pointer's distance from the left edge of the tracks, in pixels. @param {MouseEvent} event */
  offsetOf(event) {
    return event.clientX - byId("ticks").getBoundingClientRect().left;
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    return this.view.time(this.offsetOf(event));
  }

  /** @param {MouseEvent} event @returns {Position | undefined} */
  positionAt(event) {
    const target = /** @type {Element} */ (event.target);
    const lane = this.lanes.find(({ row }) => row.contains(target));
    const index = lane?.indexAt(target, this.timeAt(event)) ?? -1;
    return lane && index >= 0 ? { lane, index } : undefined;
  }
}
