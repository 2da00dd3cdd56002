// Evaluates to the page's luminance and its least legible text, by the formulas of WCAG 2.
(() => {
  /** @param {string} colour As `rgb(r, g, b)`. */
  const luminance = (colour) => {
    const channels = (colour.match(/[\d.]+/g) ?? []).map((value) => Number(value) / 255);
    const [r, g, b] = channels.map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  /** @param {Element} element @returns {number} */
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour.startsWith("rgb(") || !element.parentElement ? luminance(colour) : behind(element.parentElement);
  };
  const texts = [...document.body.querySelectorAll("*")]
    .filter((element) => element.checkVisibility() && [...element.childNodes].some((node) => node instanceof Text && node.data.trim()))
    .map((element) => {
      const pair = [luminance(getComputedStyle(element).color) + 0.05, behind(element) + 0.05];
      return { text: element.textContent, ratio: Math.max(...pair) / Math.min(...pair) };
    });
  return { page: behind(document.body), least: texts.reduce((a, b) => (b.ratio < a.ratio ? b : a)) };
})();
