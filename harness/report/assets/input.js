// Starts the timeline, and lets the keyboard, the pointer and the page's links move through it.

const ZOOM_STEP = 2;
/** A shorter drag, in pixels, is a click. */
const LEAST_DRAG = 6;

/** @param {Timeline} timeline */
function followKeys(timeline) {
  const { chart, view, lanes } = timeline;
  chart.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { lane, index } = timeline.current;
    const item = lane.items[index];
    const start = clamp(item.from, view.from, view.to);
    const middle = (start + clamp(item.to ?? item.from, view.from, view.to)) / 2;
    const along = (/** @type {number} */ next) => timeline.focus({ lane, index: clamp(next, 0, lane.items.length - 1) });
    const across = (/** @type {number} */ step) => {
      const next = lanes[lanes.indexOf(lane) + step];
      if (next) timeline.focus({ lane: next, index: nearest(next.items, start) });
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => (event.shiftKey ? view.pan(-0.25) : along(index - 1)),
      ArrowRight: () => (event.shiftKey ? view.pan(0.25) : along(index + 1)),
      ArrowUp: () => across(-1),
      ArrowDown: () => across(1),
      Home: () => along(0),
      End: () => along(Infinity),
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
    if (event.target === timeline.stop) timeline.focus(timeline.current);
  });
  chart.addEventListener("focusout", () => (byId("detail").hidden = true));
}

/** @param {Timeline} timeline */
function followPointer(timeline) {
  const { chart, view } = timeline;
  const selection = byId("selection");
  /** @type {{x: number, time: number, place: Place | undefined} | undefined} */
  let press;
  const release = () => {
    press = undefined;
    selection.hidden = true;
  };
  chart.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !(/** @type {Element} */ (event.target).closest(".track"))) return;
    press = { x: event.clientX, time: timeline.timeAt(event), place: timeline.placeAt(event) };
    chart.setPointerCapture(event.pointerId);
  });
  // The browser would move the focus on the way down, when it is not yet known whether this is a click or a drag.
  chart.addEventListener("mousedown", (event) => event.preventDefault());
  chart.addEventListener("pointermove", (event) => {
    const place = press ? undefined : timeline.placeAt(event);
    if (place) return timeline.explain(place, event.clientX);
    byId("detail").hidden = true;
    if (!press) return;
    const [here, there] = [view.x(press.time), view.x(timeline.timeAt(event))];
    selection.hidden = Math.abs(here - there) < LEAST_DRAG;
    selection.style.left = `${byId("backdrop").offsetLeft + Math.min(here, there)}px`;
    selection.style.width = `${Math.abs(here - there)}px`;
  });
  chart.addEventListener("pointerup", (event) => {
    if (!press) return;
    const { x, time, place } = press;
    const other = timeline.timeAt(event);
    release();
    if (Math.abs(event.clientX - x) >= LEAST_DRAG) return view.show(Math.min(time, other), Math.max(time, other));
    if (!place) return;
    timeline.focus(place);
    // A finger cannot hover, so a tap only shows the detail.
    if (event.pointerType !== "touch") timeline.open(place);
  });
  chart.addEventListener("pointercancel", release);
  chart.addEventListener("pointerleave", (event) => {
    if (event.pointerType !== "touch") byId("detail").hidden = true;
  });
  // A plain wheel is left to scroll the page.
  chart.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) view.zoom(Math.exp(clamp(-event.deltaY, -50, 50) / 100), timeline.timeAt(event));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan((event.deltaX || event.deltaY) / view.width);
    else return;
    event.preventDefault();
  }, { passive: false });
}

/** @param {Timeline} timeline */
function followPage(timeline) {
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
    if (!byId("detail").hidden && document.activeElement === timeline.stop) timeline.explain(timeline.current);
    else byId("detail").hidden = true;
  });
}

const chartData = /** @type {ChartData} */ (JSON.parse(byId("chart-data").textContent ?? ""));
if (chartData.lanes.length === 0) {
  byId("timeline").replaceChildren(create("h2", "", "Timeline"), create("p", "card empty", "Nothing was recorded."));
} else {
  const timeline = new Timeline(chartData);
  followKeys(timeline);
  followPointer(timeline);
  followPage(timeline);
}
for (const now of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".log .now"))) {
  const log = /** @type {HTMLElement} */ (now.parentElement);
  log.scrollTop = now.offsetTop - log.clientHeight * 0.7;
}
