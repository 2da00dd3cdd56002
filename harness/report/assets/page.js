// The theme switch and the copy buttons of every page. They start hidden, because they do not work without JavaScript.

/** @param {string} id @returns {HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Returns the words of a filter, in lower case. @param {HTMLInputElement} input */
function wordsIn(input) {
  return input.value.toLowerCase().split(/\s+/);
}

/** Uses the system's theme until the reader chooses one, and remembers the choice for other pages in the same tab. */
function setUpThemeSwitch() {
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

/** If the browser denies access to the clipboard, the button selects the command instead. */
function setUpCopyButtons() {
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

setUpThemeSwitch();
setUpCopyButtons();
