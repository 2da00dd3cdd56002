// The filter of the summary's rows.

/** The verdict that each of these words selects. Such a word is not looked for in a row's text. */
const VERDICT_WORDS = new Map([
  ["pass", "pass"], ["passed", "pass"],
  ["fail", "fail"], ["failed", "fail"],
  ["inconclusive", "inconclusive"],
  ["skip", "skipped"], ["skipped", "skipped"],
]);

/** Keeps the rows that match every word typed. */
function setUpFilter() {
  const input = /** @type {HTMLInputElement | null} */ (document.getElementById("filter"));
  if (!input) return;
  const rows = [.../** @type {HTMLTableElement} */ (byId("scenarios")).tBodies[0].rows];
  const apply = () => {
    const words = wordsIn(input);
    for (const row of rows) {
      const text = (row.textContent ?? "").toLowerCase();
      row.hidden = !words.every((word) => (VERDICT_WORDS.has(word) ? VERDICT_WORDS.get(word) === row.dataset.verdict : text.includes(word)));
    }
    byId("no-match").hidden = rows.some((row) => !row.hidden);
  };
  // On Back, a browser restores an input's text without an event. So the input has `autocomplete="off"`, and its text
  // is kept in the history entry instead.
  input.addEventListener("input", () => {
    apply();
    history.replaceState({ filter: input.value }, "");
  });
  const restore = () => {
    input.value = history.state?.filter ?? "";
    apply();
  };
  addEventListener("pageshow", restore);
  restore();
  input.hidden = false;
}

setUpFilter();
