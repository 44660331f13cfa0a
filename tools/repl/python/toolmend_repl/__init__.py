"""A session of the `repl` tool: a keeper process, and a kernel that runs the cells."""
