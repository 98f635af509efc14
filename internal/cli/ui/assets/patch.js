// Brings the page up to date in place, so that focus, selection and scroll positions survive.

/**
 * Fetches a page of this server. XMLHttpRequest parses it, since the content policy lets no script do that.
 * @param {string} url
 * @param {number} timeout In milliseconds.
 * @returns {Promise<Document>}
 */
export function fetchDocument(url, timeout) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", url);
    request.responseType = "document";
    request.timeout = timeout;
    request.onloadend = () => {
      if (request.responseXML) {
        resolve(request.responseXML);
      } else {
        reject(new Error(request.status === 429 ? "The server is busy with other tabs." : "The server didn't answer."));
      }
    };
    request.send();
  });
}

/**
 * Gives an element the attributes and content of another. Elements marked data-keep belong to the user or
 * to another script, and are left alone.
 * @param {Element} current
 * @param {Element} wanted
 */
export function patch(current, wanted) {
  const focused = document.activeElement;
  patchNode(current, wanted);
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Node} current
 * @param {Node} wanted
 */
function patchNode(current, wanted) {
  if (current.isEqualNode(wanted)) {
    return;
  }
  if (!(current instanceof Element && wanted instanceof Element)) {
    current.nodeValue = wanted.nodeValue;
    return;
  }
  if (current.hasAttribute("data-keep")) {
    return;
  }
  for (const name of current.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) {
      current.removeAttribute(name);
    }
  }
  for (const { name, value } of wanted.attributes) {
    if (current.getAttribute(name) !== value) {
      current.setAttribute(name, value);
    }
  }
  patchChildren(current, wanted);
}

/**
 * Pairs children by ID, or else by tag in order.
 * @param {Element} current
 * @param {Element} wanted
 */
function patchChildren(current, wanted) {
  const key = (/** @type {Node} */ node) => node.nodeName + (node instanceof Element ? `#${node.id}` : "");
  const unpaired = Map.groupBy(current.childNodes, key);
  const pairs = [...wanted.childNodes].map((child) => ({ child, existing: unpaired.get(key(child))?.shift() }));
  for (const node of [...unpaired.values()].flat()) {
    node.remove();
  }
  // Only elements decide the order, so that a text node out of place doesn't move what holds the focus.
  /** @type {ChildNode | null} */
  let previous = null;
  for (const { child, existing } of pairs) {
    const node = existing ?? child;
    /** @type {ChildNode | null} */
    const next = previous ? previous.nextSibling : current.firstChild;
    const inOrder = node instanceof Element && node === firstElementFrom(next);
    if (node !== next && !inOrder) {
      current.insertBefore(node, next);
    }
    if (existing) {
      patchNode(existing, child);
    }
    previous = node;
  }
}

/** @param {ChildNode | null} node */
function firstElementFrom(node) {
  while (node && !(node instanceof Element)) {
    node = node.nextSibling;
  }
  return node;
}
