// Turns the result of a caller's script into text. A function is called first, with the element.
async function display(value, element) {
  const LIMIT = 200_000;
  value = await (typeof value === "function" ? value(element) : value);

  const ancestors = [];
  function plain(_key, item) {
    if (typeof item === "bigint" || typeof item === "symbol") return item.toString();
    if (typeof item === "number" && !Number.isFinite(item)) return String(item);
    if (typeof item !== "object" || item === null) return item;
    if (item instanceof Node) return item.outerHTML ?? item.textContent ?? item.nodeName;
    if (item instanceof Error || item instanceof RegExp) return String(item);
    ancestors.length = ancestors.findIndex(({ copy }) => copy === this) + 1;
    if (ancestors.some(({ original }) => original === item)) return "[circular]";
    const copy = Symbol.iterator in item ? [...item] : item;
    ancestors.push({ original: item, copy });
    return copy;
  }

  const top = plain.call(undefined, "", value);
  const text = typeof top === "string" ? top : (JSON.stringify(value, plain) ?? String(value));
  const rest = text.length - LIMIT;
  return (rest > 0 ? `${text.slice(0, LIMIT)}… (${rest} more characters)` : text).toWellFormed();
}
