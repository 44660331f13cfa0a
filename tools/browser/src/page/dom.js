// Refs and DOM helpers. This file and its siblings make up the body of one function.
//
// Throwing a string refuses the caller's input, and throwing a number says that this ref is stale.

// All that lasts between calls. A symbol, because an element's id would shadow a name.
const memory = (globalThis[Symbol.for("toolmend")] ??= {
  refs: new WeakMap(),
  elements: new Map(),
  surveyed: [],
});

function dispatch(method, values) {
  const result = method(...values);
  return result instanceof Node ? result : JSON.stringify(result ?? null);
}

function elementOf(ref) {
  const element = memory.elements.get(ref)?.deref();
  if (!element?.isConnected || element.ownerDocument !== document) throw ref;
  return element;
}

function bind(element, ref) {
  memory.refs.set(element, ref);
  memory.elements.set(ref, new WeakRef(element));
}

// Children as they are rendered: through shadow roots and slots.
function childrenOf(element) {
  if (element.shadowRoot) return element.shadowRoot.childNodes;
  if (element instanceof HTMLSlotElement && element.assignedNodes().length) {
    return element.assignedNodes();
  }
  if (element instanceof HTMLDetailsElement && !element.open) {
    return element.querySelectorAll(":scope > summary");
  }
  return element.childNodes;
}

function parentOf(element) {
  return element.assignedSlot ?? element.parentElement ?? element.getRootNode().host;
}

function focusedElement() {
  let focused = document.activeElement;
  while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
  return focused;
}

// A text node, or an element with `display: contents`, has no box of its own.
function boundsOf(node) {
  if (node instanceof Element && node.getClientRects().length) return node.getBoundingClientRect();
  const range = (memory.range ??= new Range());
  range.selectNodeContents(node);
  return range.getBoundingClientRect();
}

function canScroll(element, style, sideways) {
  if (!/auto|scroll/.test(sideways ? style.overflowX : style.overflowY)) return false;
  return sideways
    ? element.scrollWidth > element.clientWidth + 1
    : element.scrollHeight > element.clientHeight + 1;
}

function tidy(text) {
  return text.replace(/\s+/g, " ").trim().toWellFormed();
}

function clip(text, length) {
  return text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;
}
