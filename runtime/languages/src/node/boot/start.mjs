// Runs before a pack's own code, which Node loads from the copy in the pack's data folder.

import { realpathSync } from "node:fs";

import { install } from "./wire.mjs";

// The server's own child processes and threads start as they would anywhere else.
process.execArgv.length = 0;
await install(realpathSync(process.env.TOOLMEND_COPY ?? "."), process.env.TOOLMEND_FOLDER ?? "");
