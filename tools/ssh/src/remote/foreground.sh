# Says what the foreground of a terminal is waiting for: `sudo PID`, `input`, or nothing.
terminal=$1

# The name can be forged, but not the user id. Once sudo has a child, it is past its prompt.
is_asking_sudo() {
    [ "${name##*/}" = sudo ] && [ "$uid" = 0 ] &&
        ! ps -A -o ppid= | grep -qw "$pid" &&
        stty -a <"$terminal" | tr ' ' '\n' | grep -qx -e -echo
}

# Linux parks readers of terminals and of sockets in the same function.
is_reading() {
    grep -qx -e wait_woken -e n_tty_read "/proc/$pid/wchan" &&
        ! ls -l "/proc/$pid/fd" | grep -q socket:
}

ps -t "${terminal#/dev/}" -o pid= -o stat= -o uid= -o comm= | while read -r pid state uid name; do
    case $state in *+*) ;; *) continue ;; esac
    if is_asking_sudo; then
        echo "sudo $pid"
    elif is_reading; then
        echo input
    fi
done
