# Runs commands one after another, since an exec through the engine takes ten times as long as a command.
#
# The broker sends "MARK LABEL SCRIPT_BYTES ERRORS_APART", and then the script and the input in pieces, each
# after a line with its size. A size of 0 ends them. The command's output comes between the lines "MARK PID"
# and "MARK EXIT_CODE MEMORY_KILLS". The broker then sends an empty line, and waits for "MARK" alone.

set -m
exec 4>&2 2>/dev/null

take='dd count=1 iflag=fullblock status=none'

open_pipe() {
    local both
    exec {both}<> <(:)
    eval "exec $1</dev/fd/$both $2>/dev/fd/$both"
    exec {both}>&-
}

feed() {
    local size
    while read -r size; do
        ((size)) || return
        $take bs="$size" || :
    done
    # The broker is gone. A command that still runs must not take that for the end of its input.
    while [[ -e /proc/$$/fd/9 ]]; do sleep 1; done
}

count_memory_kills() {
    local file name count
    for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
        while read -r name count; do
            [[ $name != oom_kill ]] || memory_kills=$count
        done <"$file"
    done
}

while read -r mark label script_bytes errors_apart; do
    open_pipe 5 6
    cat <&5 6>&- &
    relays=($!)
    exec 7<&5 8>&6
    if ((errors_apart)); then
        open_pipe 7 8
        cat <&7 >&4 6>&- 8>&- &
        relays+=($!)
    fi
    exec 9< <(feed 4>&- 5<&- 6>&- 7<&- 8>&-)
    feeder=$!
    count_memory_kills
    before=$memory_kills
    (
        exec <&9 >&6 2>&8 4>&- 5<&- 6>&- 7<&- 8>&- 9<&-
        echo "$mark $BASHPID"
        ulimit -x "$label" 2>/dev/null
        SANDBOX_COMMAND=$label exec bash -c "eval \"\$($take bs=$script_bytes)\"; eval \"\$__script\"; exit" bash
    )
    code=$?
    count_memory_kills
    ((errors_apart)) && echo "$mark" >&8
    echo "$mark $code $((memory_kills - before))" >&6
    exec 6>&- 8>&- 9<&-
    wait "$feeder"
    read -r
    kill -KILL "${relays[@]}"
    wait "${relays[@]}"
    # Background jobs must neither block on their output nor die of it.
    cat <&5 >/dev/null 4>&- 7<&- &
    ((errors_apart)) && cat <&7 >/dev/null 4>&- 5<&- &
    exec 5<&- 7<&-
    echo "$mark"
done
