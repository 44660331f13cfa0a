# Starts a command that outlives the connection. Runs as a foreground command of the shell.
files=$1/mcp_output/session_job_$2 command=$3 title=$4
(umask 077 && mkdir -p "$1/mcp_output" && true >"$files.log" && true >"$files.job") || exit

detach=$(command -v setsid)
$detach nohup sh -c '"$1" -c "$2"; echo $? >"$0.status"' \
    "$files" "$(command -v bash || echo sh)" "$command" </dev/null >>"$files.log" 2>&1 &

# Without setsid, the job stays in this script's process group.
if [ "$detach" ]; then group=$!; else group=$$; fi
printf '%s %s %s\n' "$!" "$group" "$title" >"$files.job"
