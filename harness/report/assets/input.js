// Starts the timeline, and lets the keyboard, the pointer and the page's links move through it.

const ZOOM_STEP = 2;
/** A shorter drag, in pixels, is a click. */
const MIN_DRAG = 6;

/** @param {Timeline} timeline */
function handleKeyboard(timeline) {
  const { chart, view, lanes } = timeline;
  chart.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { lane, index } = timeline.current;
    const item = lane.items[index];
    const start = clamp(item.from, view.from, view.to);
    const middle = (start + clamp(item.to ?? item.from, view.from, view.to)) / 2;
    const moveInLane = (/** @type {number} */ next) => timeline.focus({ lane, index: clamp(next, 0, lane.items.length - 1) });
    const changeLane = (/** @type {number} */ step) => {
      const next = lanes[lanes.indexOf(lane) + step];
      if (next) timeline.focus({ lane: next, index: nearest(next.items, start) });
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => (event.shiftKey ? view.pan(-0.25) : moveInLane(index - 1)),
      ArrowRight: () => (event.shiftKey ? view.pan(0.25) : moveInLane(index + 1)),
      ArrowUp: () => changeLane(-1),
      ArrowDown: () => changeLane(1),
      Home: () => moveInLane(0),
      End: () => moveInLane(Infinity),
      "+": () => view.zoom(ZOOM_STEP, middle),
      "=": () => view.zoom(ZOOM_STEP, middle),
      "-": () => view.zoom(1 / ZOOM_STEP, middle),
      0: () => view.show(0, view.end),
      Enter: () => timeline.open(timeline.current),
      " ": () => timeline.open(timeline.current),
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
  /** @type {{x: number, time: number, position: Position | undefined} | undefined} */
  let press;
  const release = () => {
    press = undefined;
    selection.hidden = true;
  };
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !(/** @type {Element} */ (event.target).closest(".track"))) return;
    press = { x: event.clientX, time: timeline.timeAt(event), position: timeline.positionAt(event) };
    chart.setPointerCapture(event.pointerId);
  });
  // The browser would move the focus on mousedown, before it is known whether this is a click or a drag.
  chart.addEventListener("mousedown", (event) => event.preventDefault());
  chart.addEventListener("pointermove", (event) => {
    const position = press ? undefined : timeline.positionAt(event);
    if (position) return timeline.showDetail(position, event.clientX);
    byId("detail").hidden = true;
    if (!press) return;
    const startX = view.x(press.time);
    const currentX = view.x(timeline.timeAt(event));
    selection.hidden = Math.abs(startX - currentX) < MIN_DRAG;
    selection.style.left = `${byId("backdrop").offsetLeft + Math.min(startX, currentX)}px`;
    selection.style.width = `${Math.abs(startX - currentX)}px`;
  });
  chart.addEventListener("pointerup", (event) => {
    if (!press) return;
    const { x, time, position } = press;
    const endTime = timeline.timeAt(event);
    release();
    if (Math.abs(event.clientX - x) >= MIN_DRAG) return view.show(Math.min(time, endTime), Math.max(time, endTime));
    if (!position) return;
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
  }, { passive: false });
}

/** @param {Timeline} timeline */
function handlePageControls(timeline) {
  const { view } = timeline;
  byId("zoom-in").addEventListener("click", () => view.zoom(ZOOM_STEP));
  byId("zoom-out").addEventListener("click", () => view.zoom(1 / ZOOM_STEP));
  byId("zoom-reset").addEventListener("click", () => view.show(0, view.end));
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
for (const now of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".log .now"))) {
  const log = /** @type {HTMLElement} */ (now.parentElement);
  log.scrollTop = now.offsetTop - log.clientHeight * 0.7;
}
