// Roles, names and states, after HTML-AAM and the accessible name computation.
//
// Chromium's own accessibility tree comes only whole, and takes seconds for a large page.

const words = (list) => new Set(list.split(/\s+/));

const ROLE_BY_TAG = new Map(Object.entries({
  article: "article", aside: "complementary", audio: "audio", blockquote: "blockquote",
  button: "button", canvas: "canvas", caption: "caption", dd: "definition", details: "group",
  dialog: "dialog", dt: "term", fieldset: "group", figure: "figure", form: "form",
  frame: "iframe", h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading",
  h6: "heading", hr: "separator", iframe: "iframe", li: "listitem", main: "main", menu: "list",
  meter: "meter", nav: "navigation", ol: "list", output: "status", p: "paragraph", pre: "code",
  progress: "progressbar", search: "search", summary: "button", table: "table", td: "cell",
  textarea: "textbox", tr: "row", ul: "list", video: "video",
}));

const ROLE_BY_INPUT_TYPE = {
  button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton",
  radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
};

const NAMED_BY_CONTENT = words(`button checkbox heading link menuitem menuitemcheckbox
  menuitemradio option radio switch tab tooltip`);

const BUTTON_INPUTS = words("button image reset submit");
const CLICKED_INPUTS = BUTTON_INPUTS.union(words("checkbox file radio"));

function roleOf(element) {
  const role = element.getAttribute("role")?.trim().split(/\s+/)[0];
  if (!role || element.localName === "iframe") return implicitRoleOf(element);
  if (!["none", "presentation", "generic"].includes(role)) return clip(role, 30);
  return element.tabIndex >= 0 ? implicitRoleOf(element) : undefined;
}

function implicitRoleOf(element) {
  const isInSection = () => element.closest("article, aside, main, nav, section");
  switch (element.localName) {
    case "a": return element.hasAttribute("href") ? "link" : undefined;
    case "input":
      return ROLE_BY_INPUT_TYPE[element.type] ?? (element.list ? "combobox" : "textbox");
    case "select": return element.multiple || element.size > 1 ? "listbox" : "combobox";
    case "img": return element.getAttribute("alt") === "" ? undefined : "img";
    case "svg": return nameOf(element) ? "img" : undefined;
    case "th": return element.scope === "row" ? "rowheader" : "columnheader";
    case "header": return isInSection() ? undefined : "banner";
    case "footer": return isInSection() ? undefined : "contentinfo";
    case "section": return nameOf(element) ? "region" : undefined;
    default: return isEditor(element) ? "textbox" : ROLE_BY_TAG.get(element.localName);
  }
}

function isEditor(element) {
  return element.isContentEditable && !element.parentElement?.isContentEditable;
}

function isHidden(element, style) {
  if (element.ariaHidden === "true" || element.hasAttribute("inert")) return true;
  return style.display !== "contents" && !element.checkVisibility();
}

function isDisabled(element) {
  return element.matches(":disabled") || element.closest("[aria-disabled=true]") !== null;
}

function nameOf(element, role) {
  const root = element.getRootNode();
  const labellers = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const textOfAll = (nodes) => [...nodes].map((node) => (node ? textOf(node) : "")).join(" ");
  const sources = [
    () => textOfAll(labellers.map((id) => root.getElementById(id))),
    () => element.ariaLabel,
    () => textOfAll(labelsOf(element)),
    () => nativeNameOf(element),
    () => NAMED_BY_CONTENT.has(role) && textOf(element),
    () => element.getAttribute("title"),
    () => element.getAttribute("placeholder"),
  ];
  for (const source of sources) {
    const name = tidy(source() || "");
    if (name) return clip(name, 200);
  }
  return "";
}

// `element.labels` searches the whole document each time, which is too slow for a large form.
const labelsByRoot = new Map();

function labelsOf(element) {
  const root = element.getRootNode();
  if (!labelsByRoot.has(root)) {
    labelsByRoot.set(root, Map.groupBy(root.querySelectorAll("label"), (label) => label.control));
  }
  return labelsByRoot.get(root).get(element) ?? [];
}

function nativeNameOf(element) {
  const child = (tag) => element.querySelector(`:scope > ${tag}`)?.textContent;
  switch (element.localName) {
    case "img": return element.alt;
    case "svg": return child("title");
    case "fieldset": return child("legend");
    case "input":
      return BUTTON_INPUTS.has(element.type) ? element.alt || element.value || element.type : "";
    default: return "";
  }
}

// The text that an element gives to a name.
function textOf(element) {
  let text = "";
  for (const child of childrenOf(element)) {
    if (child instanceof Text) text += child.data;
    if (!(child instanceof Element) || child.matches("input, select, textarea")) continue;
    const style = getComputedStyle(child);
    if (style.display === "none" || child.ariaHidden === "true") continue;
    const own = child.ariaLabel || nativeNameOf(child) || textOf(child);
    text += isInline(child, style) ? own : ` ${own} `;
  }
  return text;
}

function isInline(element, style) {
  return ["inline", "contents"].includes(style.display) && element.localName !== "br";
}

function statesOf(element, role) {
  const aria = (name) => element.getAttribute(`aria-${name}`);
  const input = element instanceof HTMLInputElement ? element : undefined;
  const roleHidesType = role === "textbox" ? input?.type !== "text" : input?.type === "file";
  const href = role === "link" && element.getAttribute("href");
  const details = element.localName === "summary" ? element.parentElement : undefined;
  const expanded = aria("expanded") ?? details?.open?.toString();
  return [
    role === "heading" && `level=${aria("level") ?? element.localName.match(/\d/) ?? 2}`,
    input && roleHidesType && `type=${input.type}`,
    (input?.checked || aria("checked") === "true") && "checked",
    (input?.indeterminate || aria("checked") === "mixed") && "mixed",
    aria("pressed") === "true" && "pressed",
    aria("selected") === "true" && "selected",
    expanded && (expanded === "true" ? "expanded" : "collapsed"),
    element.matches(":disabled, [aria-disabled=true]") && "disabled",
    element.matches(":required, [aria-required=true]") && "required",
    element.matches(":user-invalid, [aria-invalid=true]") && "invalid",
    element.hasAttribute("readonly") && "readonly",
    href && `url=${clip(href, 120)}`,
  ].filter(Boolean);
}

function valueOf(element) {
  if (element.matches("textarea, meter, progress")) return String(element.value);
  if (!(element instanceof HTMLInputElement)) return element.ariaValueText ?? element.ariaValueNow;
  if (element.type === "password") return element.value && "••••";
  if (element.type === "file") return [...element.files].map((file) => file.name).join(", ");
  return CLICKED_INPUTS.has(element.type) ? "" : element.value;
}
