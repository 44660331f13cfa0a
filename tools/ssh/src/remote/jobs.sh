# `list` describes every job, `show ID BYTES` one with the end of its log; `stop` ends it first.
action=$1 id=$2 bytes=$3
cd "$HOME/mcp_output" || exit 0

load() {
    files=session_job_$id
    read -r pid group title <"$files.job"
}

# Looks at the command line, because the number may since have gone to another process.
is_running() {
    { cat "/proc/$pid/cmdline" || ps -ww -o args= -p "$pid"; } | tr '\0' ' ' | grep -q "$files"
}

describe() {
    if is_running; then
        state=running
    elif [ -s "$files.status" ]; then
        state="exit status $(cat "$files.status")"
    else
        state=stopped
    fi
    printf '%s\t%s\t%s\n' "$id" "$state" "$title"
}

stop() {
    kill -s TERM -- "-$group"
    for second in 1 2 3; do
        kill -s 0 -- "-$group" || return
        sleep 1
    done
    kill -s KILL -- "-$group"
}

if [ "$action" = list ]; then
    for job in $(ls -t session_job_*.job); do
        id=${job#session_job_}
        id=${id%.job}
        load && describe
    done
elif load; then
    if [ "$action" = stop ] && is_running; then stop; fi
    describe
    wc -c <"$files.log"
    tail -c "$bytes" "$files.log"
fi
exit 0
