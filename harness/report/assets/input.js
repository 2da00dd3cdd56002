// Starts the timeline, and lets the keyboard, the pointer and the page's links move through it.

const ZOOM_STEP = 2;
/** A shorter drag, in pixels, is a click. */
const MIN_DRAG = 6;
/** The fraction of the view that a key or a button pans by. */
const PAN_STEP = 0.25;

/** @param {Timeline} timeline */
function handleKeyboard(timeline) {
  const { chart, view, lanes } = timeline;
  chart.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    // After the pointer has moved the view, the chart itself has the focus, and the keys start from the view's centre.
    const isOnItem = event.target !== chart;
    const centre = view.from + view.span / 2;
    const { lane } = timeline.current;
    const index = isOnItem ? timeline.current.index : nearest(lane.items, centre);
    const item = isOnItem ? lane.items[index] : { from: centre, to: centre };
    const step = isOnItem ? 1 : 0;
    const start = clamp(item.from, view.from, view.to);
    const middle = (start + clamp(item.to ?? item.from, view.from, view.to)) / 2;
    const moveInLane = (/** @type {number} */ next) => timeline.focus({ lane, index: clamp(next, 0, lane.items.length - 1) });
    const changeLane = (/** @type {number} */ offset) => {
      const next = lanes[lanes.indexOf(lane) + offset];
      if (next) timeline.focus({ lane: next, index: nearest(next.items, start) });
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => (event.shiftKey ? view.pan(-PAN_STEP) : moveInLane(index - step)),
      ArrowRight: () => (event.shiftKey ? view.pan(PAN_STEP) : moveInLane(index + step)),
      ArrowUp: () => changeLane(-1),
      ArrowDown: () => changeLane(1),
      Home: () => moveInLane(0),
      End: () => moveInLane(Infinity),
      "+": () => view.zoom(ZOOM_STEP, middle),
      "=": () => view.zoom(ZOOM_STEP, middle),
      "-": () => view.zoom(1 / ZOOM_STEP, middle),
      0: () => view.show(view.start, view.end),
      Enter: () => timeline.open({ lane, index }),
      " ": () => timeline.open({ lane, index }),
      Escape: () => (byId("detail").hidden = true),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
  chart.addEventListener("focusin", (event) => {
    if (event.target === timeline.tabStop) timeline.focus(timeline.current);
  });
  chart.addEventListener("focusout", () => (byId("detail").hidden = true));
}

/** @param {Timeline} timeline */
function handlePointer(timeline) {
  const { chart, view } = timeline;
  const selection = byId("selection");
  /** @type {{x: number, time: number, position: Position | undefined, pans: boolean} | undefined} */
  let press;
  const release = () => {
    press = undefined;
    selection.hidden = true;
  };
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary || !(/** @type {Element} */ (event.target).closest(".track"))) return;
    // A finger has no wheel and no Shift key, so its drag pans whenever there is somewhere to pan to.
    const pans = event.pointerType === "touch" && view.span < view.length;
    press = { x: event.clientX, time: timeline.timeAt(event), position: timeline.positionAt(event), pans };
    chart.setPointerCapture(event.pointerId);
  });
  // The browser would move the focus on mousedown, before it is known whether this is a click or a drag.
  chart.addEventListener("mousedown", (event) => event.preventDefault());
  chart.addEventListener("pointermove", (event) => {
    const position = press ? undefined : timeline.positionAt(event);
    if (position) return timeline.showDetail(position, event.clientX);
    byId("detail").hidden = true;
    if (!press || !event.isPrimary) return;
    const startX = view.x(press.time);
    if (press.pans) return view.pan((startX - timeline.offsetOf(event)) / view.width);
    const currentX = view.x(timeline.timeAt(event));
    selection.hidden = Math.abs(startX - currentX) < MIN_DRAG;
    selection.style.left = `${byId("backdrop").offsetLeft + Math.min(startX, currentX)}px`;
    selection.style.width = `${Math.abs(startX - currentX)}px`;
  });
  chart.addEventListener("pointerup", (event) => {
    if (!press || !event.isPrimary) return;
    const { x, time, position, pans } = press;
    const endTime = timeline.timeAt(event);
    release();
    const isDrag = Math.abs(event.clientX - x) >= MIN_DRAG;
    if (isDrag && !pans) view.show(Math.min(time, endTime), Math.max(time, endTime));
    if (isDrag || !position) return timeline.focusChart();
    timeline.focus(position);
    // A finger cannot hover, so a tap only shows the detail.
    if (event.pointerType !== "touch") timeline.open(position);
  });
  chart.addEventListener("pointercancel", release);
  chart.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") byId("detail").hidden = true;
  });
  // Without a modifier key, a vertical wheel scrolls the page.
  chart.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) view.zoom(Math.exp(clamp(-event.deltaY, -50, 50) / 100), timeline.timeAt(event));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan((event.deltaX || event.deltaY) / view.width);
    else return;
    event.preventDefault();
    timeline.focusChart();
  }, { passive: false });
}

/** @param {Timeline} timeline */
function handlePageControls(timeline) {
  const { view } = timeline;
  const buttons = {
    "pan-earlier": () => view.pan(-PAN_STEP),
    "pan-later": () => view.pan(PAN_STEP),
    "zoom-in": () => view.zoom(ZOOM_STEP),
    "zoom-out": () => view.zoom(1 / ZOOM_STEP),
    "zoom-reset": () => view.show(view.start, view.end),
  };
  for (const [id, action] of Object.entries(buttons)) {
    byId(id).addEventListener("click", (event) => {
      action();
      // A button that was pressed with the keyboard keeps the focus, so that it can be pressed again.
      if (event.detail > 0) timeline.focusChart();
    });
  }
  for (const link of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-reveal]"))) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      location.hash = "timeline";
      byId("timeline").scrollIntoView();
      timeline.reveal(link.dataset.reveal);
    });
  }
  new ResizeObserver(() => timeline.draw()).observe(byId("ticks"));
  addEventListener("scroll", () => {
    if (!byId("detail").hidden && document.activeElement === timeline.tabStop) timeline.showDetail(timeline.current);
    else byId("detail").hidden = true;
  });
}

const chartData = /** @type {ChartData} */ (JSON.parse(byId("chart-data").textContent ?? ""));
if (chartData.lanes.length === 0) {
  byId("timeline").replaceChildren(create("h2", "", "Timeline"), create("p", "card empty", "Nothing was recorded."));
} else {
  const timeline = new Timeline(chartData);
  handleKeyboard(timeline);
  handlePointer(timeline);
  handlePageControls(timeline);
}
