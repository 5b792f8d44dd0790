#!/usr/bin/env bash
# Events reach syslog, and a daemon that is absent or reads nothing does not cost the job.
# The test has a /dev/log of its own, in a private mount namespace.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../../support/common.sh"

if [[ ${1:-} != --inside ]]; then
    private=(unshare --mount)
    ((EUID == 0)) || private+=(--map-root-user)
    "${private[@]}" true || lab_is_missing "mount namespaces are not allowed here"
    "${private[@]}" bash "$0" --inside
    exit
fi

cd "$scratch"
mkdir dev
mount -t tmpfs tmpfs dev
for name in null zero urandom; do touch dev/$name && mount --bind /dev/$name dev/$name; done
mkdir dev/shm
ln -s /proc/self/fd dev/fd
mount --no-mtab --move dev /dev

# with_syslog absent|reading|stuck COMMAND...: what the daemon has read goes to the file "syslog".
with_syslog() {
    python3 - "$@" <<'END'
import contextlib, os, socket, subprocess, sys

mode, command = sys.argv[1], sys.argv[2:]
daemon = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
if mode != "absent":
    daemon.bind("/dev/log")
if mode == "stuck":
    for _ in range(100):  # one sender's buffer may fill before the daemon's queue does
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(BlockingIOError):
            while True:
                sender.sendto(b"x", socket.MSG_DONTWAIT, "/dev/log")
# The few lines of this job fit in the queue, so they can be read afterwards.
status = subprocess.run(command, stdin=subprocess.DEVNULL).returncode
with open("syslog", "wb") as file, contextlib.suppress(BlockingIOError):
    while mode == "reading":
        file.write(daemon.recv(8192, socket.MSG_DONTWAIT) + b"\n")
if mode != "absent":
    os.unlink("/dev/log")
sys.exit(status)
END
}

# run MODE [MPIRUN-OPTION...]
run() {
    with_syslog "$1" mpirun --timeout 120 -n 2 --mca btl self,sm --mca bml_event_syslog 1 "${@:2}" \
        "$SHUNT_BUILD/test/programs/checked" --rounds 1 --max-bytes 100 >out 2>err ||
        fail "the job ended with status $? when syslog was $1: $(cat err)"
    expect '^checked: OK' out
}

run absent
expect 'cannot write to syslog: No such file.*The job goes on' err

run reading
for rank in 0 1; do
    for event in up end; do
        expect "^<14>shunt\[[0-9]+\]: \{\"time\":[0-9.]+,\"rank\":$rank,.*\"event\":\"$event\".*\"job\":.*\}$" syslog
    done
done

run stuck --mca bml_event_log events
expect 'syslog does not answer, so its last lines are lost' err
for rank in 0 1; do expect "\"rank\":$rank,.*\"event\":\"end\"" events; done
