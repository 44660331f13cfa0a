# Kills what a shell is waiting for. The interrupt makes it drop the rest of its command line.
shell=$1
group=$(ps -o tpgid= -p "$shell" | tr -d ' ')
if [ "$group" -gt 1 ] && [ "$group" != "$shell" ]; then
    kill -s INT "$shell"
    kill -s KILL -- "-$group"
fi
