# Holds a connection open, and appends what it is sent to the session's log.
umask 077
logs=$HOME/mcp_output
mkdir -p "$logs"
find "$logs/." ! -name . -prune -type f -name 'session_*.log' -mtime +6 -exec sh -c '
    for log; do rm -f "$log" "${log%.log}.job" "${log%.log}.status"; done' sh {} +

log=$logs/session_$(date +%Y%m%d_%H%M%S)_$$.log
true >>"$log" || log=/dev/null
printf '\ntoolmend-connected\n%s\n%s\n' "$HOME" "$log"

# A full disk ends the log, not the connection.
cat >>"$log" 2>/dev/null
cat >/dev/null
