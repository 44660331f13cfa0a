# Runs the browser that the arguments name, in a process group that ends with it. No process id
# is kept anywhere, so none can go stale.

# Each line in `lease` grants that many more seconds. When they run out, the group ends.
{
  seconds=$1
  while [ "$seconds" -gt 0 ] && read -r -t "$seconds" seconds; do :; done
  kill -KILL 0
} <>lease >/dev/null &
shift

# Chromium reads commands from descriptor 3 and answers on 4.
"$@" 3<&0 4>&1 </dev/null >&2
kill -KILL 0
