GREETING = "hello from the workspace"
