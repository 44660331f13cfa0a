// Drives Chromium for a test. Each line of input is the body of an async function, as a JSON
// string, and each line of output its result. The argument is the folder that has Playwright.
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { chromium } = createRequire(`${process.argv[2]}/`)("playwright-core");
const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const context = await browser.newContext();
context.setDefaultTimeout(120_000);
const page = await context.newPage();
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));
page.on("console", (line) => line.text().includes("Content Security") && errors.push(line.text()));

const AsyncFunction = (async () => {}).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  let value = null;
  try {
    value = await new AsyncFunction("page", "context", "browser", JSON.parse(line))(page, context, browser);
  } catch (error) {
    errors.push(error.message, await page.innerText("body"));
  }
  console.log(JSON.stringify({ value, errors: errors.splice(0) }));
}
await browser.close();
