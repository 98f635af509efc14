// Shows a container's log. Its text only ever becomes text nodes.

const maxLines = 2000;

/**
 * One line of the server's answer: logMessage in logs.go.
 * @typedef {object} LogMessage
 * @property {{time: string, text: string}[]} [lines]
 * @property {string} [remark]
 * @property {{name: string, link: string, current: boolean}[]} [containers]
 */

/** @type {WeakSet<HTMLElement>} */
const started = new WeakSet();

/** Reads the log once, if the page has a place for it. */
export async function showLog() {
  const log = document.getElementById("log");
  if (!log?.dataset.source || started.has(log)) {
    return;
  }
  started.add(log);
  try {
    const response = await fetch(log.dataset.source);
    if (!response.ok || !response.body) {
      show(log, { remark: await response.text() });
      return;
    }
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partial = "";
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      const messages = (partial + part.value).split("\n");
      partial = messages.pop() ?? "";
      for (const message of messages) {
        show(log, JSON.parse(message));
      }
    }
  } catch {
    show(log, { remark: "The connection to the page's server broke. Reload to read on." });
  } finally {
    log.removeAttribute("aria-busy");
  }
}

/**
 * @param {HTMLElement} log
 * @param {LogMessage} message
 */
function show(log, { lines = [], remark, containers = [] }) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  for (const line of lines.slice(-maxLines)) {
    const row = log.appendChild(document.createElement("div"));
    const time = document.createElement("time");
    time.dateTime = time.title = line.time;
    time.textContent = new Date(line.time).toLocaleTimeString([], { hourCycle: "h23" });
    row.append(time, line.text);
  }
  if (remark) {
    log.append(Object.assign(document.createElement("div"), { className: "remark", textContent: remark }));
  }
  while (log.childElementCount > maxLines) {
    log.firstElementChild?.remove();
  }
  if (atEnd) {
    log.scrollTop = log.scrollHeight;
  }
  const choices = document.getElementById("containers");
  if (choices?.childElementCount === 0 && containers.length > 1) {
    choices.append("Container:", ...containers.map(({ name, link, current }) =>
      Object.assign(document.createElement("a"), { href: link, textContent: name, ariaCurrent: current ? "true" : null })));
  }
}
