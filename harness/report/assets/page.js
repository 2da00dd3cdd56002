// What both pages have: the theme switch and the copy buttons. Controls start hidden, as they do nothing without this.

/** @param {string} id @returns {HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Follows the system until the reader chooses, and keeps that choice for the tab's other pages. */
function offerThemes() {
  const button = byId("theme");
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const show = () => button.setAttribute("aria-pressed", String(isDark()));
  /** @param {(storage: Storage) => void} use */
  const withStorage = (use) => {
    try {
      use(sessionStorage);
    } catch {
      // Sandboxed frames, in which CI systems show artifacts, refuse storage. The choice then lasts for this page.
    }
  };
  withStorage((storage) => (root.dataset.theme = storage.getItem("quorate-theme") ?? ""));
  button.addEventListener("click", () => {
    const theme = isDark() ? "light" : "dark";
    root.dataset.theme = theme;
    withStorage((storage) => storage.setItem("quorate-theme", theme));
    show();
  });
  system.addEventListener("change", show);
  show();
  button.hidden = false;
}

/** Where the browser refuses the clipboard, the command is left selected. */
function offerCopying() {
  for (const button of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".copy"))) {
    const code = /** @type {HTMLElement} */ (button.previousElementSibling);
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(code.textContent ?? "");
        button.textContent = "Copied";
      } catch {
        getSelection()?.selectAllChildren(code);
        button.textContent = "Selected";
      }
    });
    button.addEventListener("blur", () => (button.textContent = "Copy"));
    button.hidden = false;
  }
}

offerThemes();
offerCopying();
