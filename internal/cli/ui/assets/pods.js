// Fills in a workload's pods. Each request writes queries at the hub, so it isn't part of the page's polling.

import { fetchDocument, patch } from "./patch.js";

const minIntervalMilliseconds = 15_000;
const timeoutMilliseconds = 45_000;

let asking = false;
let askedAt = -Infinity;
/** @type {string | undefined} */
let answeredKey;

/** Asks if the workload's status says that its pods have changed, but not often. */
export function askForPodsIfChanged() {
  const key = document.getElementById("pods")?.dataset.key;
  const missing = document.getElementById("pod-list")?.childElementCount === 0;
  // While the hub can't be read, the last answer is better than a new one.
  const live = !document.hidden && !document.getElementById("stale");
  if (key !== undefined && (key !== answeredKey || missing) && live && performance.now() - askedAt >= minIntervalMilliseconds) {
    void askForPods();
  }
}

export async function askForPods() {
  const { source, key } = document.getElementById("pods")?.dataset ?? {};
  const list = document.getElementById("pod-list");
  const status = document.getElementById("pods-status");
  if (asking || !source || !list || !status) {
    return;
  }
  asking = true;
  status.textContent = "Asking the clusters…";
  try {
    const answer = (await fetchDocument(source, timeoutMilliseconds)).getElementById("pod-answer");
    if (!answer) {
      throw new Error("The workload is gone.");
    }
    if (list.firstElementChild) {
      patch(list.firstElementChild, answer);
    } else {
      list.append(answer);
    }
    answeredKey = answer.hasAttribute("data-ask-again") ? undefined : key;
    status.textContent = `As of ${new Date().toLocaleTimeString()}`;
  } catch (error) {
    status.textContent = error instanceof Error ? error.message : String(error);
  } finally {
    asking = false;
    askedAt = performance.now();
  }
}
