# Serves one ssh connection on standard input and output. `ringfort ssh-proxy` has the sandbox's
# shell run this inside, so nothing here is a wall: the sandbox can tamper with all of it.
shell=$0

fail() {
    printf 'ringfort: %s\n  %s\n' "$1" "$2" >&2
    exit 125
}

missing() {
    fail "there is no $1 in the sandbox" \
        "install OpenSSH's server (openssh-server) on the host, or in the image with --image"
}

first_program() {
    for program; do
        case $program in /*) [ ! -x "$program" ] || { echo "$program"; return; } ;; esac
    done
    return 1
}

# Shells differ in how they write out variables, so this one reads them back.
session() {
    (unset TERM SHLVL OLDPWD _; export -p)
    printf '%s\n' "unset MAIL SHLVL" "ringfort_sftp='$sftp'" \
        'set -- ${SSH_ORIGINAL_COMMAND+-c "$SSH_ORIGINAL_COMMAND"}' \
        'unset SSH_ORIGINAL_COMMAND' \
        '[ "$2" != ringfort-sftp ] || exec "$ringfort_sftp"' \
        'cd "$RINGFORT_FOLDER" || exit 125' \
        'unset RINGFORT_FOLDER' \
        "exec '$shell' \"\$@\""
}

sshd=$(first_program "$(command -v sshd)" /usr/local/sbin/sshd /usr/sbin/sshd /usr/bin/sshd) ||
    missing sshd
prefix=$(readlink -f "$sshd")
prefix=${prefix%/*/*}
keygen=$(first_program "$prefix/bin/ssh-keygen" "$(command -v ssh-keygen)") || missing ssh-keygen
sftp=$(first_program "$prefix"/lib*/sftp-server "$prefix"/lib*/*ssh/sftp-server \
    /usr/lib*/*ssh/sftp-server /usr/lib*/misc/sftp-server) || sftp=sftp-server

# The files are kept open and unlinked, so none is left behind however the connection ends. They
# are not made in /tmp, which the commands' side of a split run can write.
export RINGFORT_FOLDER="$PWD"
folder=$(mktemp -d /dev/shm/ringfort-ssh.XXXXXX) &&
    "$keygen" -q -t ecdsa -N '' -f "$folder/key" </dev/null >&2 &&
    session >"$folder/session" &&
    exec 3<"$folder/key" 4<"$folder/session"
status=$?
rm -rf "$folder"
[ "$status" = 0 ] || fail "cannot make a host key in the sandbox" "make room in its /tmp"

# The user has an empty password, and so gets in with the method "none". SHLVL keeps bash from
# reading ~/.bashrc before the session has its variables.
"$sshd" -i -e -f /dev/null -h "/proc/$$/fd/3" -o LogLevel=FATAL -o LoginGraceTime=0 \
    -o PermitEmptyPasswords=yes -o PubkeyAuthentication=no -o PermitUserRC=no \
    -o AllowAgentForwarding=no -o X11Forwarding=no -o PermitTunnel=no \
    -o AllowTcpForwarding=local -o AllowStreamLocalForwarding=local \
    -o MaxSessions=100 -o AcceptEnv=GIT_PROTOCOL -o SetEnv=SHLVL=2 \
    -o "Subsystem=sftp ringfort-sftp" -o "ForceCommand=. /proc/$$/fd/4"
exit # the shell must not become sshd, which closes the files
