// The lanes put together: what is drawn, where the focus is, and the detail box.

/** @typedef {{lane: Lane, index: number}} Place */

class Timeline {
  /** @param {ChartData} data */
  constructor(data) {
    this.chart = byId("chart");
    this.view = new View(data.end, () => this.draw());
    /** Faults and failures, which are drawn behind every lane. */
    this.landmarks = data.lanes
      .filter((lane) => lane.group === "Scenario")
      .flatMap((lane) => lane.items)
      .filter((item) => item.look === "fault" || (item.look === "bad" && item.to === null));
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
    /** The chart is one tab stop, and this is where it is. The time survives a change in the latency lane's buckets. */
    this.current = { lane: this.lanes[0], index: 0, time: this.lanes[0].items[0].from };
    this.stop = this.lanes[0].element(0, this.view);
    this.stop.tabIndex = 0;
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
    const at = (/** @type {HTMLElement} */ element, /** @type {number} */ time) => {
      element.style.left = `${view.x(time)}px`;
      return element;
    };
    const ticks = view.ticks();
    const landmarks = this.landmarks.filter((item) => (item.to ?? item.from) >= view.from && item.from <= view.to).map((item) => {
      const element = create("i", item.look);
      stretch(element, view, item.from, item.to ?? item.from);
      return element;
    });
    byId("ticks").replaceChildren(...ticks.map((tick) => at(create("span", "", tick.label), tick.at)));
    byId("backdrop").replaceChildren(...ticks.map((tick) => at(create("i", "gridline"), tick.at)), ...landmarks);
    byId("range").textContent = when(view.from, view.to);
    byId("detail").hidden = true;
    if (!this.current) return;
    if (this.current.lane instanceof LatencyLane) this.current.index = nearest(this.current.lane.items, this.current.time);
    if (this.stop.matches(":focus:not(.away)")) this.explain(this.current);
  }

  /** Moves the tab stop and the focus, panning if need be. @param {Place} place */
  focus({ lane, index }) {
    const { from, to } = lane.items[index];
    const previous = this.stop;
    this.current = { lane, index, time: from };
    this.stop = lane.element(index, this.view);
    this.stop.tabIndex = 0;
    if (previous !== this.stop) previous.tabIndex = -1;
    this.view.include(from, to ?? from);
    this.stop.focus();
    this.explain(this.current);
  }

  /** Shows the detail box beside an item. @param {Place} place @param {number} [pointerX] */
  explain({ lane, index }, pointerX) {
    const { from, to, label, details } = lane.items[index];
    const detail = byId("detail");
    const time = when(from, to) + (to === null ? "" : ` (${duration(to - from)})`);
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

  /** Goes to what the page says about an item, or where it says nothing, zooms to it. @param {Place} place */
  open({ lane, index }) {
    const { from, to, anchor } = lane.items[index];
    const target = anchor ? document.getElementById(anchor) : null;
    if (!target) return this.view.frame(from, to ?? from);
    location.hash = target.id;
    target.focus();
  }

  /** Zooms to the item that belongs to an element of the page. @param {string | undefined} anchor */
  reveal(anchor) {
    for (const lane of this.lanes) {
      const index = lane.items.findIndex((item) => item.anchor === anchor);
      if (index < 0) continue;
      const { from, to } = lane.items[index];
      this.view.frame(from, to ?? from);
      return this.focus({ lane, index });
    }
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    return this.view.time(event.clientX - byId("ticks").getBoundingClientRect().left);
  }

  /** @param {MouseEvent} event @returns {Place | undefined} */
  placeAt(event) {
    const target = /** @type {Element} */ (event.target);
    const lane = this.lanes.find(({ row }) => row.contains(target));
    const index = lane?.indexAt(target, this.timeAt(event)) ?? -1;
    return lane && index >= 0 ? { lane, index } : undefined;
  }
}
