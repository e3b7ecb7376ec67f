# shellcheck shell=bash
# Shared by the rig scripts. A rig defines `up` and `down`, then calls `main "$@"`.
# Only `export` lines go to stdout; everything else goes to stderr or DIR/NAME.log.
set -euo pipefail

RIG=${0##*/}
RIG_TIMEOUT=${RIG_TIMEOUT:-60}

die() {
    echo "$RIG: $*" >&2
    exit 1
}

# emit NAME VALUE: print one line for the client to eval.
emit() { printf 'export %s=%q\n' "$1" "$2" >&3; }

# need_debs PACKAGE...: install those that are missing.
need_debs() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=900)
    local install=("${apt[@]}" install -y --no-install-recommends "${missing[@]}")
    "${install[@]}" || { "${apt[@]}" update && "${install[@]}"; }
}

# free_port: an unused TCP and UDP port below the kernel's ephemeral range.
free_port() {
    local port
    while :; do
        port=$((20000 + SRANDOM % 12000))
        [[ -z $(ss -Hatun "sport = :$port") ]] || continue
        grep -qsx "$port" "$DIR/ports" || break
    done
    echo "$port" | tee -a "$DIR/ports"
}

# start_time PID: when a live process started; nothing if it is gone or a zombie.
start_time() {
    local stat fields
    stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 0
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} == Z ]] || echo "${fields[19]}"
}

# start NAME COMMAND...: run a foreground daemon in its own process group and record it.
start() {
    local name=$1
    shift
    (cd "$DIR" && exec setsid "$@") </dev/null >>"$DIR/$name.log" 2>&1 3>&- &
    echo "$! $(start_time $!)" >"$DIR/$name.proc"
}

# running NAME: the start time is compared too, so a reused pid never matches.
running() {
    local pid started
    [[ -s $DIR/$1.proc ]] && read -r pid started <"$DIR/$1.proc" &&
        [[ -n $started && $(start_time "$pid") == "$started" ]]
}

# stop NAME [SIGNAL]: signal the daemon's process group; SIGKILL after 20 seconds.
stop() {
    local pid deadline=$((SECONDS + 20))
    if running "$1"; then
        read -r pid _ <"$DIR/$1.proc"
        kill "-${2:-TERM}" -- "-$pid" 2>/dev/null || true
        while running "$1"; do
            ((SECONDS < deadline)) || kill -KILL -- "-$pid" "$pid" 2>/dev/null || true
            sleep 0.1
        done
    fi
    rm -f "$DIR/$1.proc"
}

# await NAME COMMAND...: retry COMMAND until it succeeds, while daemon NAME lives.
await() {
    local name=$1 deadline=$((SECONDS + RIG_TIMEOUT))
    shift
    until "$@" >/dev/null 2>&1; do
        if ! running "$name" || ((SECONDS > deadline)); then
            tail -n 20 "$DIR/$name.log" >&2
            die "$name did not become ready; see $DIR/$name.log"
        fi
        sleep 0.2
    done
}

# own_network: prepare a fresh network and mount namespace. The names of its hosts vanish with it.
own_network() {
    mkdir -p /run/netns
    mount -t tmpfs tmpfs /run/netns
    ip link set lo up
}

add_switch() {
    ip link add "$1" type bridge
    ip link set "$1" up
}

# add_host NAME SWITCH ADDRESS: a network namespace whose `eth0` is `to-NAME` at the switch.
add_host() {
    ip netns add "$1"
    ip link add "to-$1" type veth peer name eth0 netns "$1"
    ip link set "to-$1" master "$2" up
    ip -n "$1" addr add "$3/24" dev eth0
    ip -n "$1" link set lo up
    ip -n "$1" link set eth0 up
}

# limit DEVICE RATE [-n HOST]: what leaves by the device is held to the rate.
# A burst below 64K has the kernel cut every segment into packets, and a few fast links then use up the cores.
limit() { tc "${@:3}" qdisc replace dev "$1" root tbf rate "$2" burst 128kb latency 50ms; }

main() {
    [[ $# == 2 && ($1 == up || $1 == down) ]] || die "usage: $RIG up|down DIR"
    DIR=$(realpath -m "$2")
    [[ $DIR =~ ^[A-Za-z0-9_./-]+$ ]] || die "DIR may hold only letters, digits and _ . / -"
    exec 3>&1 >&2
    if [[ $1 == down ]]; then
        down
        return
    fi
    local record
    for record in "$DIR"/*.proc; do
        ! running "$(basename "$record" .proc)" || die "$DIR is in use; bring it down first"
    done
    mkdir -p "$DIR"
    chmod 755 "$DIR"
    need_debs iproute2
    trap down EXIT # a failed start leaves nothing running
    up
    trap - EXIT
}
