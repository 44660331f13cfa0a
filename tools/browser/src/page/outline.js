// Describes a document as lines of an ARIA tree.

const MAX_ITEMS = 200_000;
const MAX_TEXT = 600;

// Their children are not rendered, or are told in another way.
const LEAVES = words("audio canvas frame iframe input meter progress select textarea video");

// An item is `{node, label, name, children}` for an element, and `{node, text}` for a run of text.
function surveyDocument() {
  const focused = focusedElement();
  let room = MAX_ITEMS;

  function visit(node, parent, parentStyle) {
    if (node instanceof Text && parentStyle.visibility === "visible") addText(parent, node);
    if (!(node instanceof Element) || room < 0) return;
    const style = getComputedStyle(node);
    if (isHidden(node, style)) return;

    const isVisible = style.visibility === "visible";
    const item = isVisible && itemFor(node, style, parentStyle, node === focused);
    const endsRun = item || !isInline(node, style);
    if (endsRun) parent.run = undefined;
    if (item) {
      parent.children.push(item);
      room -= 1;
    }
    if (!LEAVES.has(node.localName)) {
      for (const child of childrenOf(node)) visit(child, item || parent, style);
    }
    if (endsRun) parent.run = undefined;
  }

  const root = { children: [] };
  const top = document.documentElement;
  if (top) for (const child of childrenOf(top)) visit(child, root, getComputedStyle(top));
  if (room < 0) root.children.push({ node: top, text: `(Cut off after ${MAX_ITEMS} elements.)` });
  return root.children;
}

function addText(parent, node) {
  if (parent.run) parent.run.text += node.data;
  else if (/\S/.test(node.data)) parent.children.push((parent.run = { node, text: node.data }));
}

// Nothing, for an element that only lays out others.
function itemFor(element, style, parentStyle, isFocused) {
  const role = roleOf(element);
  const states = role ? statesOf(element, role) : [];
  if (element !== document.body) {
    const invitesClicks =
      (style.cursor === "pointer" && parentStyle.cursor !== "pointer") ||
      element.matches("[onclick], [tabindex]:not([tabindex='-1'])");
    if (invitesClicks && !NAMED_BY_CONTENT.has(role) && !LEAVES.has(element.localName)) {
      states.push("clickable");
    }
    if (element.getAttribute("draggable") === "true") states.push("draggable");
    if (canScroll(element, style, false)) states.push("scrollable");
  }
  if (!role && !states.length && !element.ariaLabel) return undefined;
  if (isFocused) states.push("focused");

  const name = nameOf(element, role);
  const marks = states.map((state) => `[${tidy(state)}]`);
  const parts = [role ?? "generic", name && JSON.stringify(name), ...marks];
  const value = valueOf(element);
  const children = value ? [{ node: element, text: value }] : [];
  return { node: element, label: parts.filter(Boolean).join(" "), name, children };
}

// In pixels. What lies below counts as nearer, since that is the way one reads.
function distanceFromView(node) {
  const { top, bottom, left, right } = boundsOf(node);
  const vertical = Math.max(0, top - innerHeight, -4 * bottom);
  return Math.round(vertical + Math.max(0, left - innerWidth, -right));
}

// Long text takes several lines, so that any part of it can be shown alone.
function piecesOf(text) {
  const piece = new RegExp(`\\S.{0,${MAX_TEXT}}(?= |$)|\\S{1,${MAX_TEXT}}`, "gu");
  return tidy(text).match(piece) ?? [];
}

function flatten(items, depth, lines) {
  for (const { node, label, name, text, children } of items) {
    const distance = distanceFromView(node);
    if (!label) {
      piecesOf(text).forEach((content, index) => {
        lines.push({ depth, label: "text", content, distance: distance + 100 * index });
      });
      continue;
    }
    const line = { depth, label, content: "", distance, element: node };
    lines.push(line);
    const onlyText = children.every((child) => !child.label);
    const content = onlyText ? tidy(children.map((child) => child.text).join(" ")) : "";
    if (!onlyText || content.length > MAX_TEXT) flatten(children, depth + 1, lines);
    else if (content !== name || LEAVES.has(node.localName)) line.content = content;
    if (node instanceof HTMLSelectElement) {
      for (const option of node.options) lines.push(optionLine(option, line));
    }
  }
  return lines;
}

function optionLine(option, list) {
  const state = option.selected ? " [selected]" : option.disabled ? " [disabled]" : "";
  const label = `option ${JSON.stringify(clip(tidy(option.label), 200))}${state}`;
  // A long list must not crowd out the rest of its form.
  const distance = list.distance + (option.selected ? 0 : 50 * option.index);
  return { depth: list.depth + 1, label, content: "", distance };
}

// Two steps, so that refs are on record before any element holds one.
const outlining = {
  survey() {
    memory.surveyed = flatten(surveyDocument(), 0, []);
    return memory.surveyed.filter(({ element }) => element && !memory.refs.has(element)).length;
  },

  describe(nextRef) {
    for (const [ref, element] of memory.elements) if (!element.deref()) memory.elements.delete(ref);
    return memory.surveyed.splice(0).map(({ depth, label, content, distance, element }) => {
      if (element && !memory.refs.has(element)) bind(element, nextRef++);
      return [depth, label, content, memory.refs.get(element) ?? null, distance];
    });
  },
};
