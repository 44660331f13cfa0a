# Typed into a new shell after `__tm_token` is set. The shell then tells what it is doing
# in escape sequences that carry the token, so no output is mistaken for one.
__tm_tell() {
    printf '\033]%s;%s\007' "$__tm_token" "$1" >/dev/tty
}

# The prompt. It discards all input until the token is typed, so an answer or a password
# that a program left unread never runs as a command. Without `icanon`, a line has no limit.
__tm_prompt() {
    status=$?
    set +eu
    PATH=$__tm_path
    stty sane -icanon -echo -isig min 1 time 0
    __tm_tell "idle;$status;$(printf %s "$PWD" | od -An -v -tx1 | tr -d ' \n')"
    while read -r line && [ "$line" != "$__tm_token" ]; do :; done
    __tm_tell listening
}

__tm_before() {
    __tm_status=$?
    set +eu
    __tm_command=$(printf %b "$1")
    (PATH=$__tm_path; stty sane </dev/tty)
    __tm_tell running
    return $__tm_status
}

# A command may have replaced the prompt, as a virtual environment's `activate` does.
__tm_after() {
    __tm_status=$?
    set +eu
    eval : # After an unclosed quote, bash shows no prompt until it has parsed something.
    unset PS0 PS1 PROMPT_COMMAND
    PS1='$({ __tm_prompt; } </dev/tty 2>/dev/null)'
    return $__tm_status
}

__tm_path=$PATH
unset HISTFILE MAILCHECK TMOUT
export PAGER=cat GIT_PAGER=cat SYSTEMD_PAGER=cat SUDO_PROMPT='[sudo] password for %p: '
stty rows 50 cols 200
__tm_tell "terminal;$$;$(tty)"
__tm_after
