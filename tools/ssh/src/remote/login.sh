# Starts a plain interactive shell, with the variables that the user's profile exports.
cd
if command -v bash >/dev/null; then
    exec bash -l -c 'exec bash --norc --noediting +H +o history -i'
fi
exec sh -l -c 'unset ENV; exec sh -i'
