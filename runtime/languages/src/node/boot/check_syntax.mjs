// Parses the named file and what it imports by a relative path, and runs none of it.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import vm from "node:vm";

const RELATIVE_IMPORT = /(?:from|import|require)\s*\(?\s*["'](\.\.?\/[^"']+)["']/g;

/**
 * @param {() => unknown} parse
 * @returns {boolean}
 */
function parses(parse) {
  try {
    parse();
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {string} path
 * @returns {boolean}
 */
function isScript(path) {
  return /\.[cm]?js$/.test(path) && existsSync(path) && statSync(path).isFile();
}

const paths = new Set(process.argv.slice(1).filter(isScript));
for (const path of paths) {
  const source = readFileSync(path, "utf8").replace(/^\uFEFF?#!.*/, "");
  if (!parses(() => new vm.SourceTextModule(source)) && !parses(() => vm.compileFunction(source))) {
    // Only Node's own check names the line.
    spawnSync(process.execPath, ["--check", path], { stdio: "inherit" });
    console.error(`${path} has a syntax error`);
    process.exit(1);
  }
  for (const [, name] of source.matchAll(RELATIVE_IMPORT)) {
    const found = ["", ".js", "/index.js"].map((end) => join(dirname(path), name + end)).find(isScript);
    if (found) paths.add(found);
  }
}
