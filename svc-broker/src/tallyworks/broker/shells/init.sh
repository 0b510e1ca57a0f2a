# Process 1 of a container, or a replica's own shell in a pod. It answers the broker's requests, a line each,
# and ends when the broker's connection closes. It starts no process, so it also works at the limit on those.

trap '' HUP INT QUIT TERM
exec 2>/dev/null

# A command's tree: its shell, all that carries its label, and their descendants. It is frozen first, so that
# nothing forks its way out. The label is a variable, and also the limit on file locks, which Linux ignores
# and which clearing the environment does not change. gVisor may show only the first.
kill_tree() {
    local -A tree=([$2]=1)
    local grown=1 folder pid stat parent variables limits IFS=' '
    kill -STOP "$2"
    while ((grown)); do
        grown=0
        for folder in /proc/[0-9]*; do
            pid=${folder#/proc/} stat= variables=() limits=
            [[ -z ${tree[$pid]} ]] || continue
            read -rd '' stat <"$folder/stat"
            parent=${stat##*) ? }
            parent=${parent%% *}
            mapfile -d '' variables <"$folder/environ"
            read -rd '' limits <"$folder/limits"
            if [[ ${tree[${parent:-0}]} || " ${variables[*]} " == *" SANDBOX_COMMAND=$1 "* || $limits == *" $1 "* ]]; then
                kill -STOP "$pid"
                tree[$pid]=1 grown=1
            fi
        done
    done
    kill -KILL "${!tree[@]}"
}

# Succeeds if there were more than so many processes and threads, which are then all killed.
make_room() {
    local tasks=(/proc/[0-9]*/task/*)
    ((${#tasks[@]} > $1)) && kill -KILL -1
}

# A command may have locked itself out. Fails while the engine's new volumes still belong to root.
own_folders() {
    [[ -O $1 && -O $2 && -O $3 && -O $4 ]] && chmod u+rwx "$@"
}

while read -r request arguments; do
    case $request in
    kill_tree | make_room | own_folders)
        $request $arguments
        echo $?
        ;;
    esac
done
