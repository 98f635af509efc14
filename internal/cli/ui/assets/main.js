// Keeps the page live, and handles its few controls.

import { showLog } from "./logs.js";
import { fetchDocument, patch } from "./patch.js";
import { askForPods, askForPodsIfChanged } from "./pods.js";

const pollMilliseconds = 1000;
const timeoutMilliseconds = 5000;

let updatedAt = Date.now();

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

async function refresh() {
  const page = await fetchDocument(location.href, timeoutMilliseconds).catch(() => null);
  const live = page?.getElementById("live");
  if (page && live) {
    patch(element("live"), live);
    updatedAt = Date.now();
    if (document.title !== page.title) {
      document.title = element("announcer").textContent = page.title;
    }
    askForPodsIfChanged();
    void showLog();
  }
  document.body.classList.toggle("offline", !live);
  element("offline").hidden = Boolean(live);
  element("offline-age").textContent = `This is the fleet as it was ${age(updatedAt)} ago.`;
}

/** @param {number} since */
function age(since) {
  const seconds = Math.round((Date.now() - since) / 1000);
  if (seconds < 120) {
    return `${seconds}s`;
  }
  return seconds < 7200 ? `${Math.floor(seconds / 60)}m` : `${Math.floor(seconds / 3600)}h`;
}

// A hidden tab asks for nothing, so the server lets go of its watches.
async function poll() {
  for (;;) {
    await new Promise((resolve) => {
      if (document.hidden) {
        document.addEventListener("visibilitychange", resolve, { once: true });
      } else {
        setTimeout(resolve, pollMilliseconds);
      }
    });
    if (!document.hidden) {
      await refresh();
    }
  }
}

/** @param {Element} button */
async function copy(button) {
  const code = /** @type {Element} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    button.textContent = "Copied";
  } catch {
    getSelection()?.selectAllChildren(code);
    button.textContent = "Selected";
  }
  element("announcer").textContent = button.textContent;
  button.setAttribute("data-keep", "");
  setTimeout(() => button.removeAttribute("data-keep"), pollMilliseconds);
}

document.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.matches("[data-copy]")) {
    void copy(target);
  } else if (target instanceof Element && target.matches("[data-refresh]")) {
    void askForPods();
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (event.key === "/" && !typing && !event.ctrlKey && !event.metaKey && search instanceof HTMLInputElement) {
    event.preventDefault();
    search.focus();
  }
});

askForPodsIfChanged();
void showLog();
void poll();
