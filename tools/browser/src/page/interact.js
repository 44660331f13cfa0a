// The parts of an action that need the DOM. Pointer and keys go through Chromium's input instead.

// Their editors are pickers, which take no typed text.
const PICKED_INPUTS = {
  color: "#1a2b3c", date: "2030-12-31", "datetime-local": "2030-12-31T23:59", month: "2030-12",
  range: "a number in its range", time: "23:59", week: "2030-W52",
};

function announceChange(element) {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}

function enabledControl(ref) {
  const element = elementOf(ref);
  const control = element instanceof HTMLLabelElement ? (element.control ?? element) : element;
  if (isDisabled(control)) throw `e${ref} is disabled.`;
  return control;
}

function pick(input, ref, text) {
  const before = input.value;
  input.value = text;
  if (input.value.toLowerCase() === text.toLowerCase()) return announceChange(input);
  input.value = before;
  throw `e${ref} is a ${input.type} field, and takes a value like ${PICKED_INPUTS[input.type]}.`;
}

// The nearest scrolling box around an element, else the document, else the box at its centre.
function scrollerFor(element, sideways) {
  const page = document.scrollingElement ?? document.documentElement;
  const pageScrolls = sideways ? page.scrollWidth > innerWidth : page.scrollHeight > innerHeight;
  let box = element ?? (pageScrolls ? null : deepestAt(innerWidth / 2, innerHeight / 2));
  while (box && !canScroll(box, getComputedStyle(box), sideways)) box = parentOf(box);
  return box && (box !== document.body || !pageScrolls) ? box : page;
}

function deepestAt(x, y) {
  let element = document.elementFromPoint(x, y);
  for (let inner; (inner = element?.shadowRoot?.elementFromPoint(x, y)) && inner !== element; ) {
    element = inner;
  }
  return element;
}

// The visible part of an element's first line, where a pointer can meet it.
function visiblePart(element) {
  for (const box of [...element.getClientRects(), boundsOf(element)]) {
    const [x, y] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const width = Math.min(box.right, innerWidth) - x;
    const height = Math.min(box.bottom, innerHeight) - y;
    if (width > 0 && height > 0) return { x, y, width, height };
  }
  return null;
}

const interacting = {
  element: elementOf,

  bounds: (ref) => boundsOf(elementOf(ref)),

  visiblePart: (ref) => visiblePart(elementOf(ref)),

  reveal(ref, centred) {
    const place = centred ? "center" : "nearest";
    elementOf(ref).scrollIntoView({ block: place, inline: place, behavior: "instant" });
  },

  // Where a frame's content begins, and how much a transform enlarges it.
  frameOrigin(ref) {
    const frame = elementOf(ref);
    const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
    const scale = box.width / frame.offsetWidth || 1;
    const x = box.x + scale * (frame.clientLeft + parseFloat(style.paddingLeft));
    const y = box.y + scale * (frame.clientTop + parseFloat(style.paddingTop));
    return [x, y, scale];
  },

  // Why a click would miss now, if it would.
  obstacle(ref, mustBeEnabled) {
    const element = elementOf(ref);
    if (mustBeEnabled && isDisabled(element)) return "is disabled";
    // In quirks mode, a bare `:hover` matches only links.
    if (element.matches(":hover:nth-child(n)")) return null;
    const part = visiblePart(element);
    const cover = part && deepestAt(part.x + part.width / 2, part.y + part.height / 2);
    if (!cover || element.contains(cover)) return "is covered by something outside its frame";
    const id = cover.id ? ` id=${JSON.stringify(clip(tidy(String(cover.id)), 40))}` : "";
    return `is covered by <${cover.localName}${id}> ${clip(tidy(cover.textContent), 80)}`.trim();
  },

  focus(ref) {
    enabledControl(ref).focus();
  },

  // Selects a field's text, and says whether the new text is still to be typed over it.
  beginTyping(ref, text) {
    const field = enabledControl(ref);
    const isInput = field instanceof HTMLInputElement;
    const takesText = isInput
      ? !CLICKED_INPUTS.has(field.type)
      : field instanceof HTMLTextAreaElement || field.isContentEditable;
    if (!takesText) throw `e${ref} is no text field. Use click, select or upload on it.`;
    if (field.readOnly) throw `e${ref} is read-only.`;
    if (isInput && field.type === "number" && Number.isNaN(Number(text))) {
      throw `e${ref} takes only a number.`;
    }
    field.focus();
    if (!focusedElement()?.contains(field)) {
      throw `e${ref} takes no focus. Is it hidden, or behind a dialog?`;
    }
    if (isInput && field.type in PICKED_INPUTS) {
      pick(field, ref, text);
      return false;
    }
    if (field.select) field.select();
    else getSelection().selectAllChildren(field);
    return true;
  },

  select(ref, wanted) {
    const list = enabledControl(ref);
    if (!(list instanceof HTMLSelectElement)) {
      throw `e${ref} is no <select>. Click it, and then the option that appears.`;
    }
    if (wanted.length > 1 && !list.multiple) throw `e${ref} takes only one option.`;
    const options = [...list.options].filter((option) => !option.matches(":disabled"));
    const chosen = wanted.map((text) => {
      const option =
        options.find((option) => tidy(option.label) === tidy(text)) ??
        options.find((option) => option.value === text);
      if (option) return option;
      const labels = options.map((option) => JSON.stringify(tidy(option.label))).join(", ");
      throw `e${ref} has no option ${JSON.stringify(text)}. It offers ${clip(labels, 1000)}.`;
    });
    list.selectedIndex = -1;
    for (const option of chosen) option.selected = true;
    announceChange(list);
  },

  // Whether it takes several files, if it is a file input at all.
  takesSeveralFiles(ref) {
    const element = elementOf(ref);
    if (!element.matches("input[type=file]")) return null;
    return enabledControl(ref).multiple;
  },

  // Says whether anything moved.
  scroll(ref, direction) {
    const sideways = direction === "left" || direction === "right";
    const box = scrollerFor(ref && elementOf(ref), sideways);
    const step = 0.85 * (sideways ? box.clientWidth : box.clientHeight);
    const whole = box.scrollHeight;
    const amount = { up: -step, left: -step, down: step, right: step, top: -whole, bottom: whole };
    const before = box.scrollTop + box.scrollLeft;
    box.scrollBy({ [sideways ? "left" : "top"]: amount[direction], behavior: "instant" });
    return box.scrollTop + box.scrollLeft !== before;
  },

  tabStorage() {
    try {
      return { origin, entries: Object.entries(sessionStorage) };
    } catch {
      return null; // A blank or sandboxed page has none.
    }
  },
};
