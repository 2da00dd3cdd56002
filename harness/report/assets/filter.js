/** Keeps the rows of the summary that contain every word typed. */
function setUpFilter() {
  const input = /** @type {HTMLInputElement | null} */ (document.getElementById("filter"));
  if (!input) return;
  const rows = [.../** @type {HTMLTableElement} */ (byId("scenarios")).tBodies[0].rows];
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = (row.textContent ?? "").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    byId("no-match").hidden = rows.some((row) => !row.hidden);
  });
  input.hidden = false;
}

setUpFilter();
