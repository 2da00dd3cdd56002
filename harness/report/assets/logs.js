// The log excerpts of the findings.

/** Scrolls the excerpt to the moment of its finding, and keeps the lines that contain every word typed. @param {Element} excerpt */
function setUpExcerpt(excerpt) {
  const part = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (excerpt.querySelector(selector));
  const input = /** @type {HTMLInputElement} */ (part("input"));
  const log = part(".log");
  const lines = [.../** @type {NodeListOf<HTMLElement>} */ (log.querySelectorAll(".line:not(.now)"))];
  const apply = () => {
    const words = wordsIn(input);
    for (const line of lines) {
      const text = (line.textContent ?? "").toLowerCase();
      line.hidden = !words.every((word) => text.includes(word));
    }
    part("output").textContent = `${lines.filter((line) => !line.hidden).length} of ${lines.length} lines`;
    log.scrollTop = part(".now").offsetTop - log.clientHeight * 0.7;
  };
  input.addEventListener("input", apply);
  addEventListener("pageshow", apply);
  part(".log-filter").hidden = false;
  apply();
}

document.querySelectorAll(".excerpt").forEach(setUpExcerpt);
