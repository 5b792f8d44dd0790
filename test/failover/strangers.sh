#!/usr/bin/env bash
# Connections that are silent, send junk or are not of this job are dropped, and the job goes on.
# shellcheck source=test/support/common.sh
source "$(dirname "$0")/../support/common.sh"
# shellcheck source=test/failover/lib.sh
source "$SHUNT_SOURCE/test/failover/lib.sh"

start "strangers call" mpirun --timeout 120 -n 2 --mca btl self,tcp --mca btl_base_verbose 1 \
    "$checked" --until "$job/stop" --progress --max-bytes 100000
more_rounds

# Only a port that one of this test's own ranks listens on.
port=
for pid in $(pgrep -f -- "--until $job/stop"); do
    [[ $(readlink "/proc/$pid/exe") == *checked ]] || continue
    port=$(ss -tlnpH src 127.0.0.1 | awk -v owner="pid=$pid," 'index($0, owner) { sub(/.*:/, "", $4); print $4 }')
done
[[ -n $port ]] || fail "found no listener"

python3 - "$port" <<'END'
import socket, struct, sys

def call(message):
    connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=60)
    connection.sendall(message)
    return connection

def expect_drop(connection):
    try:
        assert connection.recv(1) == b"", "a stranger was answered"
    except ConnectionResetError:
        pass

def fragment(header):
    return struct.pack("=HHI", 0xB753, len(header), 0) + header

hello_of_another_job = struct.pack("=B3xI16siHHQQQ", 1, 0x53480002, b"not the secret..", 0, 0, 0, 1, 0, 0)
for junk in (
    b"GET / HTTP/1.0\r\n\r\n",
    struct.pack("=HHI", 0xB753, 56, 0xFFFFFFFF),
    fragment(hello_of_another_job),
    fragment(bytes([16]) + bytes(23)),
):
    expect_drop(call(junk))

# More than a rank keeps: the oldest make way at once, and the rest go when their time is up.
for silent in [call(b"") for _ in range(100)]:
    expect_drop(silent)
END

finish_checked
for reason in "does not speak Shunt's protocol" "not a process of this job" "too many connections" "it said nothing"; do
    expect "dropped a connection: .*$reason" "$err"
done
refute '"event":"lost"' "$events"
