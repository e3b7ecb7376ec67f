#!/bin/sh
# Runs a QEMU guest as a job that dandori can move with its memory intact. The arguments are QEMU's:
#
#   dandori submit --checkpoint -- ./guest.sh -m 16 -device isa-debug-exit \
#       -drive file=counter.img,format=raw,if=floppy,readonly=on
#
# The guest has no network and no display, and its serial port is the job's output. On SIGUSR1 it is saved in
# $DANDORI_CHECKPOINT and the script exits with 75; if that folder holds a saved guest, it goes on from there.
# Disks are not saved, so keep them read-only or in that folder. All nodes need the same version of QEMU.

asked='' qemu=''
trap 'asked=yes' USR1
set -u
: "${DANDORI_CHECKPOINT:?is not set; submit the job with --checkpoint}"

GUEST_WORK=$(mktemp -d) || exit 1
trap '[ -z "$qemu" ] || { kill "$qemu" 2>/dev/null; wait "$qemu"; }; rm -rf -- "$GUEST_WORK"' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# QEMU hands these commands to a shell, which takes the paths from the environment: so no path is ever parsed.
GUEST_STATE=$DANDORI_CHECKPOINT/guest.state
export GUEST_STATE GUEST_WORK
read_state='exec:cat <\"$GUEST_STATE\"'
write_state='exec:cat >\"$GUEST_STATE.part\"; echo $? >\"$GUEST_WORK/written\"'

running() { kill -0 "$qemu" 2>/dev/null; }

# Gives QEMU's monitor a command, with arguments in JSON if it has any.
tell() { printf '{"execute": "%s", "arguments": {%s}}\n' "$1" "${2-}" >&3; }

# Starts a migration with this command and address, and tells whether it completed.
migrate() {
    seen=$(wc -l <"$GUEST_WORK/monitor.out")
    tell "$1" "\"uri\": \"$2\""
    while running; do
        case $(tail -n "+$((seen + 1))" "$GUEST_WORK/monitor.out") in
        *'"status": "completed"'*) return 0 ;;
        *'"status": "failed"'* | *'"error"'*) return 1 ;;
        esac
        sleep 0.05
    done
    return 1
}

# The state gets its name only when it is whole, so a failure leaves the one before it.
save() {
    rm -f -- "$GUEST_WORK/written"
    tell stop
    migrate migrate "$write_state" || return 1
    # QEMU is done once the last bytes are in the pipe, which is before they are in the file.
    while running && [ ! -s "$GUEST_WORK/written" ]; do sleep 0.05; done
    [ "$(cat "$GUEST_WORK/written")" = 0 ] && mv -f -- "$GUEST_STATE.part" "$GUEST_STATE"
}

# Answers go to a plain file, where waiting for one cannot hang if QEMU dies.
mkfifo "$GUEST_WORK/monitor.in" && : >"$GUEST_WORK/monitor.out" || exit 1
exec 3<>"$GUEST_WORK/monitor.in"
monitor=$(printf %s "$GUEST_WORK/monitor" | sed 's/,/,,/g')

[ ! -e "$GUEST_STATE" ] || set -- "$@" -incoming defer
qemu-system-x86_64 -accel tcg -nodefaults -nic none -display none -serial stdio \
    -chardev "pipe,id=monitor,path=$monitor" -mon monitor,mode=control "$@" </dev/null 3>&- &
qemu=$!
tell qmp_capabilities
tell migrate-set-capabilities '"capabilities": [{"capability": "events", "state": true}]'
# The default rate spares a network, and would only keep a stopped guest waiting.
tell migrate-set-parameters '"max-bandwidth": 100000000000'

if [ -e "$GUEST_STATE" ]; then
    if ! migrate migrate-incoming "$read_state"; then
        printf 'guest.sh: cannot resume from %s; it needs the QEMU and the arguments that saved it\n' \
            "$GUEST_STATE" >&2
        exit 1
    fi
    tell cont
fi

# A plain `wait` would miss a signal that came just before it.
while running; do
    if [ -n "$asked" ]; then
        asked=''
        if save; then
            tell quit
            wait "$qemu"
            qemu=''
            exit 75
        fi
        rm -f -- "$GUEST_STATE.part"
        running && printf 'guest.sh: cannot save to %s, so the guest goes on here\n' "$GUEST_STATE" >&2
        tell cont
    fi
    sleep 0.2
done
wait "$qemu"
status=$?
qemu=''
exit "$status"
