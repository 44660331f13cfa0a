// Fetches the screen that the address names, keeps it current, and sends decisions.

const REFRESH_MS = 1000;

/** Counts requests, so that a late answer replaces no newer one. */
let latest = 0;
let shownHtml = "";

/** @param {string} id @returns {HTMLElement} */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {"screen" | "locked" | "failed"} part */
function showOnly(part) {
  for (const id of ["screen", "locked", "failed"]) element(id).hidden = id !== part;
  if (part !== "screen") {
    element("screen").replaceChildren();
    shownHtml = "";
  }
}

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {string | null} [secret]
 * @returns {Promise<{status: number, text: string} | undefined>} Nothing if toolmend is away.
 */
async function ask(path, options = {}, secret = localStorage.getItem("key")) {
  const headers = { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" };
  const answer = await fetch(path, { ...options, headers })
    .then(async (response) => ({ status: response.status, text: await response.text() }))
    .catch(() => undefined);
  element("away").hidden = answer !== undefined;
  return answer;
}

/** @returns {Promise<void>} */
async function tradeToken() {
  const token = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const answer = await ask("/key", { method: "POST" }, token);
  if (answer?.status === 200) localStorage.setItem("key", answer.text);
}

/**
 * Changes `old` to match `wanted`, keeping the focus, typed text and what is unfolded.
 * @param {Element} old
 * @param {Element} wanted
 */
function morph(old, wanted) {
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  /** @param {Node} node @returns {string} */
  const kind = (node) => (node instanceof Element ? `${node.tagName}#${node.id}` : node.nodeName);
  const rest = [...old.childNodes];
  for (const child of [...wanted.childNodes]) {
    const reach = child instanceof Element && child.id ? rest.length : 1;
    const at = rest.slice(0, reach).findIndex((node) => kind(node) === kind(child));
    if (at < 0) {
      old.insertBefore(child, rest[0] ?? null);
      continue;
    }
    rest.splice(0, at).forEach((node) => node.remove());
    const [kept] = rest.splice(0, 1);
    if (kept instanceof Element && child instanceof Element) morph(kept, child);
    else if (kept.nodeValue !== child.nodeValue) kept.nodeValue = child.nodeValue;
  }
  rest.forEach((node) => node.remove());
}

/**
 * An item that a person may be deciding on does not change under their eyes.
 * @param {Element} wanted
 * @returns {boolean}
 */
function isBeingRead(wanted) {
  const [old, next] = [element("screen"), wanted].map((it) => it.querySelector("article"));
  const isOffered = old?.dataset.offers === "true" || document.querySelector("dialog[open]") !== null;
  return isOffered && old?.dataset.version !== next?.dataset.version;
}

/**
 * @param {"background" | "asked" | "new screen"} why
 * @returns {Promise<void>}
 */
async function refresh(why) {
  const number = ++latest;
  const answer = await ask(`/screen${location.pathname}${location.search}`);
  if (!answer || number !== latest) return;
  if (answer.status !== 200) {
    element("away").hidden = why !== "background" || answer.status === 401 || !shownHtml;
    if (!element("away").hidden) return;
    element("failure").textContent = answer.text;
    return showOnly(answer.status === 401 ? "locked" : "failed");
  }
  if (why === "background" && answer.text === shownHtml) return;

  const wanted = document.createElement("div");
  wanted.id = "screen";
  wanted.innerHTML = answer.text;
  const isStale = why === "background" && isBeingRead(wanted);
  element("stale").hidden = !isStale;
  if (isStale) return;
  if (why === "new screen") element("screen").replaceChildren();
  morph(element("screen"), wanted);
  shownHtml = answer.text;
  showOnly("screen");
  document.title = element("main").dataset.title ?? "";
}

/**
 * What a person has asked for, which no refresh in the background may overtake.
 * @type {Promise<unknown>}
 */
let asked = Promise.resolve();

/** @param {"asked" | "new screen"} why @returns {Promise<void>} */
function refreshNow(why) {
  element("refusal").hidden = true;
  return (asked = refresh(why));
}

/** @param {URL} address @returns {Promise<void>} */
async function go(address) {
  const isSameScreen = address.pathname === location.pathname && !address.searchParams.has("before");
  history.pushState(null, "", address);
  await refreshNow(isSameScreen ? "asked" : "new screen");
  const search = document.getElementById("search");
  if (search instanceof HTMLInputElement) search.value = search.defaultValue;
  if (isSameScreen) return;
  scrollTo(0, 0);
  document.getElementById("main")?.focus({ preventScroll: true });
}

/** @param {HTMLFormElement} form @returns {Promise<void>} */
async function decide(form) {
  const { id, version } = form.closest("article")?.dataset ?? {};
  const body = JSON.stringify({ ...Object.fromEntries(new FormData(form)), id, version });
  form.closest("dialog")?.close();
  form.inert = true;
  const answer = await (asked = ask("/decide", { method: "POST", body }));
  form.inert = false;
  if (answer?.status === 202) {
    form.reset();
    await refreshNow("asked");
    return element("main").focus({ preventScroll: true });
  }
  element("refusal").textContent = answer?.text ?? "The decision may not have arrived.";
  element("refusal").hidden = false;
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target);
  const [link, button] = [target.closest("a"), target.closest("button")];
  if (link?.hash) {
    event.preventDefault();
    element("main").focus();
  } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(new URL(link.href));
  } else if (button?.dataset.opens) {
    /** @type {HTMLDialogElement} */ (element(button.dataset.opens)).showModal();
  } else if (button?.id === "reload") {
    refreshNow("new screen");
  } else if (button?.value === "cancel") {
    button.closest("dialog")?.close();
  }
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.closest("article")) decide(form);
});

document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.id !== "search") return;
  const address = new URL(location.href);
  address.searchParams.set("q", target.value);
  address.searchParams.delete("before");
  history.replaceState(null, "", address);
  refreshNow("asked");
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

// Pasting an address into a tab that shows the page loads nothing.
addEventListener("popstate", async () => {
  await tradeToken();
  refreshNow("new screen");
});

await tradeToken();
await refreshNow("new screen");
for (;;) {
  // A tab in the background only keeps the count in its title current.
  await new Promise((wake) => setTimeout(wake, REFRESH_MS * (document.hidden ? 5 : 1)));
  for (let seen; seen !== asked; ) await (seen = asked);
  await refresh("background");
}
