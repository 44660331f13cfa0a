// Marks a pack's defects: the programming errors that are thrown in its own files.
//
// It imports no SDK, so it works on a bundled one too. Every version keeps its request handlers in
// a Map by method, where they can be wrapped. `McpServer` catches a tool's error before that
// wrapper can, but asks `instanceof` about it first.

import { existsSync, readFileSync, realpathSync, writeSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";

const FAILURE_KEY = "toolmend/failure";
const DEFECT_STATUS = 70;
const DEFECT_CODE = -32070;
const INVALID_PARAMS = -32602;
const SHOWN_FRAMES = 8;
const KEPT_ERRORS = 64;

const CALL = "tools/call";
const METHODS = new Set([CALL, "tools/list", "resources/list", "prompts/list"]);

/** Not their subclasses, which are thrown on purpose. */
const MISTAKES = new Set([TypeError.prototype, RangeError.prototype, ReferenceError.prototype]);
const CONSTRUCTS_ONE = /^(throw\s+)?(new\s+)?(\w+\.)?(Type|Range|Reference)Error\s*\(/;

/** The SDK has no other sign for an answer that it refuses. */
const REFUSALS = Object.entries({
  "output schema":
    /^(MCP error -32602: )?(Output validation error|Invalid structured content|Tool \S+ has an output schema but no)/,
  "malformed result": /^(MCP error -32602: )?Invalid tools\/call result/,
});

/**
 * @typedef {{file: string, line: number, column: number, name: string}} Frame
 * @typedef {{text: string, cause: string, exception?: string}} Defect
 * @typedef {Error & {code?: unknown, requireStack?: string[]}} Thrown
 */

/**
 * Innermost first, without built-in functions such as `Array.map`.
 * @param {{stack?: string, message?: string}} error
 * @returns {Frame[]}
 */
function framesOf({ stack = "", message = "" }) {
  const lines = stack.replace(`: ${message}`, "").split("\n");
  return lines.flatMap((text) => {
    const found = /^\s+at (?:async )?(?:(?!\/|file:)(.*?) \()?(.+):(\d+):(\d+)\)?$/.exec(text);
    if (!found) return [];
    const [, name = "", file = "", line, column] = found;
    return [{ file: toPath(file), line: Number(line), column: Number(column), name }];
  });
}

/** @param {string} file */
function toPath(file) {
  return file.startsWith("file:") ? fileURLToPath(file) : file;
}

/**
 * The frame that called `callee`.
 * @param {Function} callee
 */
function callerOf(callee) {
  const holder = {};
  Error.captureStackTrace(holder, callee);
  return framesOf(holder)[0];
}

/** @param {Frame} frame */
function isThrowStatement({ file, line, column }) {
  const text = readFileSync(file, "utf8").split(/\r\n|[\n\r\u2028\u2029]/)[line - 1] ?? "";
  return CONSTRUCTS_ONE.test(text.slice(column - 1).trimStart());
}

/**
 * The same place in the TypeScript, where the pack has that.
 * @param {Frame} frame
 * @returns {Frame}
 */
function inSource(frame) {
  const map = attempt(() => JSON.parse(readFileSync(`${frame.file}.map`, "utf8")));
  const entry = map && new SourceMap(map).findEntry(frame.line - 1, frame.column - 1);
  if (!entry?.originalSource) return frame;
  const file = resolve(dirname(frame.file), map.sourceRoot ?? "", entry.originalSource);
  return existsSync(file) ? { ...frame, file, line: entry.originalLine + 1 } : frame;
}

/**
 * What is not understood goes unmarked.
 * @template T
 * @param {() => T} look
 */
function attempt(look) {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/**
 * Unlike `instanceof`, it is not watched.
 * @param {unknown} value
 * @returns {value is Thrown}
 */
function isError(value) {
  return Object.prototype.isPrototypeOf.call(Error.prototype, /** @type {object} */ (value));
}

class Pack {
  /**
   * @param {string} ownRoot
   * @param {string} folder
   */
  constructor(ownRoot, folder) {
    this.roots = [resolve(ownRoot), realpathSync(ownRoot)];
    this.folder = folder;
  }

  /**
   * The path in the toolbox of one of its own files.
   * @param {string | undefined} file
   */
  pathOf(file) {
    if (!file || !isAbsolute(file)) return undefined;
    const isOwn = (/** @type {string} */ inside) =>
      !inside.split(sep).some((part) => part === ".." || part === "node_modules");
    const inside = this.roots.map((root) => relative(root, file)).find(isOwn);
    return inside && join(this.folder, inside);
  }

  /**
   * @param {unknown} error
   * @returns {Defect | undefined}
   */
  defectIn(error) {
    if (!isError(error)) return undefined;
    return attempt(() => this.mistakeIn(error) ?? this.failedImportIn(error));
  }

  /** @param {Thrown} error */
  mistakeIn(error) {
    if (!MISTAKES.has(Object.getPrototypeOf(error))) return undefined;
    const frames = framesOf(error);
    const [top] = frames;
    if (!top || !this.pathOf(top.file) || isThrowStatement(top)) return undefined;
    const own = frames.filter(({ file }) => this.pathOf(file)).slice(0, SHOWN_FRAMES);
    const places = own.map(inSource).map(({ file, line, name }) => {
      return { place: `${this.pathOf(file)}:${line}`, name };
    });
    const shown = places.map(({ place, name }) => `  at ${place}${name && ` in ${name}`}`);
    return describe(error, places[0]?.place ?? this.folder, shown);
  }

  /**
   * A module of its own that does not parse, or that imports what is not there.
   * @param {Thrown} error
   */
  failedImportIn(error) {
    if (error.name === "SyntaxError") {
      // Node keeps the place aside, and writes it above the message when `vm` sees the error.
      const isImport = framesOf(error)[0]?.file.startsWith("node:internal/modules/esm/");
      if (isImport) attempt(() => runInNewContext("throw error", { error }));
      const [, file = "", line] = /^(.+):(\d+)\n/.exec(error.stack ?? "") ?? [];
      const path = this.pathOf(toPath(file));
      const place = `${path}:${line}`;
      return path?.match(/\.[cm]?[jt]s$/) ? describe(error, place, [`  at ${place}`]) : undefined;
    }
    if (!/MODULE_NOT_FOUND$|PATH_NOT_EXPORTED$/.test(String(error.code))) return undefined;
    const importer = error.requireStack?.[0] ?? / imported from (.+)/.exec(error.message)?.[1];
    const path = this.pathOf(importer);
    return path ? describe(error, path, [`  at ${path}`]) : undefined;
  }
}

/**
 * @param {Error} error
 * @param {string} cause
 * @param {string[]} frames
 * @returns {Defect}
 */
function describe({ name, message }, cause, frames) {
  return { text: [`${name}: ${message}`, ...frames].join("\n"), cause, exception: name };
}

/**
 * @param {unknown} error
 * @returns {Defect | undefined}
 */
function refusalIn(error) {
  if (!isError(error) || error.code !== INVALID_PARAMS) return undefined;
  const [cause] = REFUSALS.find(([, pattern]) => pattern.test(error.message)) ?? [];
  return cause ? { text: error.message, cause } : undefined;
}

/** @param {Defect} defect */
function markOf({ cause, exception }) {
  return { [FAILURE_KEY]: { version: 1, kind: "defect", cause, exception } };
}

/**
 * Shows `see` each error that is asked `instanceof Error`, or of a subclass, and who asked.
 * @param {(error: Thrown, asker: () => Frame | undefined) => void} see
 */
function watchInstanceof(see) {
  const ordinary = Function.prototype[Symbol.hasInstance];
  /**
   * @this {Function}
   * @param {unknown} value
   */
  function hasInstance(value) {
    attempt(() => isError(value) && see(value, () => callerOf(hasInstance)));
    return ordinary.call(this, value);
  }
  if (!Object.hasOwn(Error, Symbol.hasInstance)) {
    Reflect.defineProperty(Error, Symbol.hasInstance, { value: hasInstance, configurable: true });
  }
}

/** @param {Pack} pack */
function markAnswers(pack) {
  /** @type {Thrown[]} Those that the SDK has caught during the calls that are running. */
  let caught = [];
  let running = 0;
  /** @type {string | undefined} In a bundle, the SDK is one of the pack's own files. */
  let sdkFile;

  /** @type {Parameters<typeof watchInstanceof>[0]} */
  const note = (error, asker) => {
    if (running === 0 || caught.includes(error)) return;
    const file = asker()?.file;
    if (file === sdkFile || !pack.pathOf(file)) caught = [...caught.slice(-KEPT_ERRORS), error];
  };

  /** @param {any} result */
  const errorBehind = (result) => {
    const text = result?.isError && result.content?.[0]?.text;
    const error = caught.findLast(({ message }) => message === text);
    caught = caught.filter((other) => other !== error);
    return error;
  };

  /**
   * @param {unknown} error
   * @returns {object | undefined}
   */
  const resultFor = (error) => {
    const defect = pack.defectIn(error) ?? refusalIn(error);
    if (!defect) return undefined;
    return { content: [{ type: "text", text: defect.text }], isError: true, _meta: markOf(defect) };
  };

  /**
   * @param {string} method
   * @param {Function} handler
   */
  const wrap =
    (method, handler) =>
    async (/** @type {unknown[]} */ ...request) => {
      // The handlers are in place by the first call, so Map need not be watched any longer.
      if (method === CALL && Map.prototype.set === set) Map.prototype.set = ordinarySet;
      watchInstanceof(note);
      running += 1;
      try {
        const result = await handler(...request);
        return (caught.length > 0 && resultFor(errorBehind(result))) || result;
      } catch (error) {
        const result = method === CALL && resultFor(error);
        if (result) return result;
        const defect = pack.defectIn(error);
        if (!defect) throw error;
        throw Object.assign(new Error(defect.text), { code: DEFECT_CODE, data: markOf(defect) });
      } finally {
        running -= 1;
        if (running === 0) caught = [];
      }
    };

  const ordinarySet = Map.prototype.set;
  /**
   * @this {Map<unknown, unknown>}
   * @param {unknown} key
   * @param {unknown} value
   */
  function set(key, value) {
    // A Map that has the SDK's own `ping` handler is its table of handlers.
    if (typeof value === "function" && typeof key === "string" && METHODS.has(key)) {
      if (this.has("ping")) {
        sdkFile = attempt(() => callerOf(set)?.file);
        return ordinarySet.call(this, key, wrap(key, value));
      }
    }
    return ordinarySet.call(this, key, value);
  }
  Map.prototype.set = set;
}

/**
 * Ends with `DEFECT_STATUS` after a defect that is uncaught, or that is printed just before the
 * process exits, as in `main().catch(...)`.
 * @param {Pack} pack
 */
function markExit(pack) {
  /** @type {unknown} */
  let last;
  /** @param {unknown} error */
  const note = (error) => {
    last = error;
    setImmediate(() => (last = undefined)).unref();
  };
  process.on("uncaughtExceptionMonitor", note);
  const print = console.error;
  console.error = (...values) => {
    attempt(() => values.filter(isError).forEach(note));
    print.apply(console, values);
  };
  process.on("exit", (status) => {
    const defect = status === 0 ? undefined : pack.defectIn(last);
    if (!defect) return;
    attempt(() => writeSync(2, `${defect.text}\n`));
    process.exitCode = DEFECT_STATUS;
  });
}

/**
 * Runs before any of the pack's code, which lies under `ownRoot`.
 * @param {string} ownRoot
 * @param {string} packFolder
 */
export async function install(ownRoot, packFolder) {
  const pack = new Pack(ownRoot, packFolder);
  markAnswers(pack);
  markExit(pack);
}
