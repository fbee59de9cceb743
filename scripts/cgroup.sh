# shellcheck shell=bash
# Finds the server a cgroup. Under cgroup v2 only a cgroup with no processes in it can pass
# controllers to its children, so the server needs one that it may write to and shares with nobody.
# A login shell's is neither. Under v1 there is no such rule, and nothing to do.

readonly CGROUP_MOUNT=/sys/fs/cgroup

# Whether a server that replaces this script can use the v2 cgroup that it is in.
cgroup_is_ours() {
    local line folder='' controllers name
    while read -r line; do
        if [[ $line == 0::* ]]; then
            folder=$CGROUP_MOUNT${line#0::}
        fi
    done </proc/self/cgroup
    [[ -n $folder && -w $folder && -w $folder/cgroup.subtree_control ]] || return 1

    read -r controllers <"$folder/cgroup.controllers" || return 1
    for name in cpu memory pids; do
        [[ " $controllers " == *" $name "* ]] || return 1
    done

    # Builtins only: a child process would show up in the list.
    local -a members
    mapfile -t members <"$folder/cgroup.procs"
    [[ ${members[*]} == "$$" ]]
}

# Exports WARMCELL_LAUNCH_PREFIX, words that start a command in a cgroup of its own and keep its
# process id. It is empty where systemd cannot help; the server then says what it lacks.
cgroup_export_launch_prefix() {
    if [[ -v WARMCELL_LAUNCH_PREFIX ]]; then
        return
    fi
    export WARMCELL_LAUNCH_PREFIX=
    [[ -f $CGROUP_MOUNT/cgroup.controllers && -d /run/systemd/system ]] || return 0

    local scope='--scope --quiet --collect -p Delegate=yes'
    if ((EUID == 0)); then
        WARMCELL_LAUNCH_PREFIX="systemd-run $scope"
    elif [[ -S ${XDG_RUNTIME_DIR-}/bus && -O ${XDG_RUNTIME_DIR-}/bus ]]; then
        WARMCELL_LAUNCH_PREFIX="systemd-run --user $scope"
    fi
}
