/* Writes one seccomp program to a file, so that no start has to compile it. Runs at build time.
 * Usage: export_filters x86_64|aarch64 NAME OUTPUT
 *
 * In a cross build its headers are the build machine's. libseccomp translates the calls' numbers;
 * every other constant here must be the same on both architectures. */
#include "lib/base/macros.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* libseccomp cannot translate a call that is newer than itself, so the rules for these are written
 * out, ahead of its program. Numbers from 424 are the same on every architecture. */
#define NR_FIRST_SHARED 424
#define NR_QUOTACTL_FD 443
#define NR_FCHMODAT2 452
#define NR_OPEN_TREE_ATTR 467
#define NR_LISTNS 470      /* searches the whole machine's namespaces; no tool needs that inside */
#define NR_LAST_JUDGED 471 /* read what a call can do before raising this past it */
#define NR_FIRST_X32 0x40000000
#define NR_FIRST_ARM_PRIVATE 0xf0000 /* such as set_tls */
#define NR_SKIPPED 0xffffffff        /* by a tracer */
#define NR_X86_SOCKETCALL 102

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ABSENT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)

/* A way of making calls, with numbers of its own. */
struct abi {
    uint32_t architecture;
    uint32_t first_unused;  /* the first number that no call has */
    uint32_t first_special; /* those from here on are left to the rules that follow */
};

/* Each machine's own, and that of its 32-bit programs. */
static const struct abi machines[][2] = {
    {{SCMP_ARCH_X86_64, 337, NR_FIRST_X32}, {SCMP_ARCH_X86, NR_FIRST_SHARED, NR_SKIPPED}},
    {{SCMP_ARCH_AARCH64, 337, NR_FIRST_X32},
     {SCMP_ARCH_ARM, NR_FIRST_SHARED, NR_FIRST_ARM_PRIVATE}},
};

struct program {
    struct sock_filter code[BPF_MAXINSNS];
    size_t len;
};

/* O_TMPFILE includes O_DIRECTORY, whose value differs. */
#define TMPFILE_BIT (O_TMPFILE & ~O_DIRECTORY)
#define SOCKET_TYPE_MASK 0xf
#define FAIL(code) SCMP_ACT_ERRNO(code)
/* The kernel reads only the low half of an int, so only that may be compared. */
#define INT_IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, 0xffffffffU, value)
#define IOCTL_IS(type, number) SCMP_CMP(1, SCMP_CMP_MASKED_EQ, 0xffffU, _IO(type, number))
#define HAS_BITS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits)
#define RULE(filter, action, call, ...)                                          \
    add(filter, action, call, ARRAY_LEN(((struct scmp_arg_cmp[]){__VA_ARGS__})), \
        (struct scmp_arg_cmp[]){__VA_ARGS__})

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "export_filters: cannot %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

static void add(scmp_filter_ctx filter, uint32_t action, int call, size_t count,
                const struct scmp_arg_cmp *conditions)
{
    check(seccomp_rule_add_array(filter, action, call, (unsigned)count, conditions), "add a rule");
}

static void add_each(scmp_filter_ctx filter, uint32_t action, const int *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        add(filter, action, calls[i], 0, NULL);
    }
}

#define APPEND(program, ...)                             \
    append(program, (struct sock_filter[]){__VA_ARGS__}, \
           ARRAY_LEN(((struct sock_filter[]){__VA_ARGS__})))

static void append(struct program *program, const struct sock_filter *code, size_t len)
{
    check(len <= ARRAY_LEN(program->code) - program->len ? 0 : -E2BIG, "hold the program");
    memcpy(&program->code[program->len], code, len * sizeof *code);
    program->len += len;
}

/* What a later or a vendor's kernel adds is absent, and callers do as on an older one. */
static void no_newer_calls(struct program *program, const struct abi *abi)
{
    APPEND(program, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, abi->first_unused, 0, 8),
           BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, abi->first_special, 7, 0),
           BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, NR_FIRST_SHARED, 0, 4),
           BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, NR_LAST_JUDGED, 3, 0),
           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_LISTNS, 2, 0),
           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_QUOTACTL_FD, 2, 0),
           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_OPEN_TREE_ATTR, 1, 2), ABSENT, REFUSE);
}

static void no_setuid_by_fchmodat2(struct program *program, UNUSED const struct abi *abi)
{
    APPEND(program, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_FCHMODAT2, 0, 3),
           LOAD(args[2]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, S_ISUID | S_ISGID, 0, 1), REFUSE);
}

/* socketcall keeps the family and the type in memory, out of a filter's sight, so no socket is made
 * through it. Its other uses have no rules, and neither has ipc, the other multiplexer. */
static void no_sockets_by_socketcall(struct program *program)
{
    APPEND(program, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NR_X86_SOCKETCALL, 0, 5),
           LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_SOCKET, 1, 0),
           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_SOCKETPAIR, 0, 1), ABSENT,
           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
}

static void add_socket_rules(scmp_filter_ctx filter)
{
    const int call = SCMP_SYS(socket);
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++) {
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6) {
            RULE(filter, FAIL(EAFNOSUPPORT), call, SCMP_A0(SCMP_CMP_EQ, family));
        }
    }
    RULE(filter, FAIL(EAFNOSUPPORT), call, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    RULE(filter, FAIL(EPROTONOSUPPORT), call, SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
         SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
    RULE(filter, FAIL(EAFNOSUPPORT), SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX));

    /* Only TCP and UDP: the others would also let the sandbox load little-used kernel modules. */
    static const scmp_datum_t families[] = {AF_INET, AF_INET6};
    static const scmp_datum_t types[] = {SOCK_RAW, SOCK_RDM, SOCK_SEQPACKET, SOCK_DCCP,
                                         SOCK_PACKET};
    for (size_t i = 0; i < ARRAY_LEN(families); i++) {
        struct scmp_arg_cmp family = SCMP_A0(SCMP_CMP_EQ, families[i]);
        for (size_t k = 0; k < ARRAY_LEN(types); k++) {
            RULE(filter, FAIL(EPERM), call, family,
                 SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, types[k]));
        }
        RULE(filter, FAIL(EPERM), call, family, SCMP_A2(SCMP_CMP_GT, IPPROTO_UDP));
    }
}

static void add_kernel_rules(scmp_filter_ctx filter)
{
    /* Their arguments are in memory, out of a filter's sight. ENOSYS makes callers fall back. */
    static const int absent[] = {
        SCMP_SYS(clone3),
        SCMP_SYS(io_uring_setup),
        SCMP_SYS(io_uring_enter),
        SCMP_SYS(io_uring_register),
    };
    static const int forbidden[] = {
        SCMP_SYS(mount),         SCMP_SYS(umount2),         SCMP_SYS(pivot_root),
        SCMP_SYS(fsopen),        SCMP_SYS(fsconfig),        SCMP_SYS(fsmount),
        SCMP_SYS(fspick),        SCMP_SYS(move_mount),      SCMP_SYS(open_tree),
        SCMP_SYS(mount_setattr), SCMP_SYS(setns),           SCMP_SYS(bpf),
        SCMP_SYS(keyctl),        SCMP_SYS(add_key),         SCMP_SYS(request_key),
        SCMP_SYS(userfaultfd),   SCMP_SYS(perf_event_open), SCMP_SYS(open_by_handle_at),
        SCMP_SYS(syslog),        SCMP_SYS(init_module),     SCMP_SYS(finit_module),
        SCMP_SYS(delete_module), SCMP_SYS(kexec_load),      SCMP_SYS(kexec_file_load),
        SCMP_SYS(quotactl),      SCMP_SYS(umount),
    };
    add_each(filter, FAIL(ENOSYS), absent, ARRAY_LEN(absent));
    add_each(filter, FAIL(EPERM), forbidden, ARRAY_LEN(forbidden));
    RULE(filter, FAIL(EPERM), SCMP_SYS(clone), HAS_BITS(0, CLONE_NEWUSER));
    RULE(filter, FAIL(EPERM), SCMP_SYS(unshare), HAS_BITS(0, CLONE_NEWUSER));
    RULE(filter, FAIL(EPERM), SCMP_SYS(ioctl), INT_IS(1, TIOCSTI));
    RULE(filter, FAIL(EPERM), SCMP_SYS(ioctl), INT_IS(1, TIOCLINUX));
    RULE(filter, FAIL(EPERM), SCMP_SYS(ioctl), INT_IS(1, TIOCSETD));
    /* These exchange two files' blocks and move no time stamp, by which a change is told. */
    RULE(filter, FAIL(EPERM), SCMP_SYS(ioctl), IOCTL_IS('f', 15));  /* EXT4_IOC_MOVE_EXT */
    RULE(filter, FAIL(EPERM), SCMP_SYS(ioctl), IOCTL_IS('X', 109)); /* XFS_IOC_SWAPEXT */
}

static void sandbox_filter(scmp_filter_ctx filter)
{
    add_kernel_rules(filter);
    add_socket_rules(filter);
}

/* For ringfort-workspace, under "no-sockets". Its spawner starts every program for it. */
static void workspace_filter(scmp_filter_ctx filter)
{
    static const int forbidden[] = {
        SCMP_SYS(execve),           SCMP_SYS(execveat),          SCMP_SYS(ptrace),
        SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(truncate),
    };
    add_kernel_rules(filter);
    add_each(filter, FAIL(EPERM), forbidden, ARRAY_LEN(forbidden));
}

/* A datagram pair could be pointed at a path, and io_uring can make a socket. */
static void no_sockets_filter(scmp_filter_ctx filter)
{
    add(filter, FAIL(EPERM), SCMP_SYS(socket), 0, NULL);
    add(filter, FAIL(ENOSYS), SCMP_SYS(io_uring_setup), 0, NULL);
    RULE(filter, FAIL(EAFNOSUPPORT), SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    RULE(filter, FAIL(EPERM), SCMP_SYS(socketpair),
         SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK & ~1U, SOCK_DGRAM));
}

/* Started by root, new files belong to root on the host. */
static void no_setuid_filter(scmp_filter_ctx filter)
{
    static const struct {
        int call;
        unsigned mode_at;
    } calls[] = {
        {SCMP_SYS(chmod), 1}, {SCMP_SYS(fchmod), 1},  {SCMP_SYS(fchmodat), 2},
        {SCMP_SYS(creat), 1}, {SCMP_SYS(open), 2},    {SCMP_SYS(openat), 3},
        {SCMP_SYS(mknod), 1}, {SCMP_SYS(mknodat), 2},
    };
    static const scmp_datum_t bits[] = {S_ISUID, S_ISGID};
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        int call = calls[i].call;
        for (size_t k = 0; k < ARRAY_LEN(bits); k++) {
            struct scmp_arg_cmp mode = HAS_BITS(calls[i].mode_at, bits[k]);
            if (call != SCMP_SYS(open) && call != SCMP_SYS(openat)) {
                RULE(filter, FAIL(EPERM), call, mode);
                continue;
            }
            /* Without these flags the mode is whatever a register happened to hold. */
            RULE(filter, FAIL(EPERM), call, HAS_BITS(calls[i].mode_at - 1, O_CREAT), mode);
            RULE(filter, FAIL(EPERM), call, HAS_BITS(calls[i].mode_at - 1, TMPFILE_BIT), mode);
        }
    }
    add(filter, FAIL(ENOSYS), SCMP_SYS(openat2), 0, NULL);
}

/* A datagram pair could still be pointed at a path; a stream pair cannot. */
static void no_unix_sockets_filter(scmp_filter_ctx filter)
{
    RULE(filter, FAIL(EPERM), SCMP_SYS(socket), INT_IS(0, AF_UNIX));
    RULE(filter, FAIL(EPERM), SCMP_SYS(socketpair),
         SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK & ~1U, SOCK_DGRAM));
}

static void gateway_filter(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(read),
        SCMP_SYS(write),
        SCMP_SYS(close),
        SCMP_SYS(accept4),
        SCMP_SYS(recvfrom),
        SCMP_SYS(recvmsg),
        SCMP_SYS(shutdown),
        SCMP_SYS(getsockopt),
        SCMP_SYS(setsockopt),
        SCMP_SYS(getsockname),
        SCMP_SYS(epoll_ctl),
        SCMP_SYS(epoll_wait),
        SCMP_SYS(clock_nanosleep),
        SCMP_SYS(epoll_pwait),
        SCMP_SYS(brk),
        SCMP_SYS(munmap),
        SCMP_SYS(mremap),
        SCMP_SYS(madvise),
        SCMP_SYS(futex),
        SCMP_SYS(getrandom),
        SCMP_SYS(getpid),
        SCMP_SYS(gettid),
        SCMP_SYS(clock_gettime),
        SCMP_SYS(gettimeofday),
        SCMP_SYS(time),
        SCMP_SYS(rt_sigreturn),
        SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(sigaltstack),
        SCMP_SYS(restart_syscall),
        SCMP_SYS(exit),
        SCMP_SYS(exit_group),
    };
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    /* Fast Open would connect a spent socket to a new address. */
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendto), SCMP_A3(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(sendmsg), SCMP_A2(SCMP_CMP_MASKED_EQ, MSG_FASTOPEN, 0));
}

/* Memory, time and messages on descriptors that are already open. */
static void allow_basics(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(read),         SCMP_SYS(close),           SCMP_SYS(lseek),
        SCMP_SYS(recvfrom),     SCMP_SYS(recvmsg),         SCMP_SYS(brk),
        SCMP_SYS(munmap),       SCMP_SYS(mremap),          SCMP_SYS(madvise),
        SCMP_SYS(futex),        SCMP_SYS(getrandom),       SCMP_SYS(getpid),
        SCMP_SYS(gettid),       SCMP_SYS(geteuid),         SCMP_SYS(clock_gettime),
        SCMP_SYS(gettimeofday), SCMP_SYS(rt_sigreturn),    SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(sigaltstack),  SCMP_SYS(restart_syscall), SCMP_SYS(exit),
        SCMP_SYS(exit_group),   SCMP_SYS(memfd_create),    SCMP_SYS(openat2),
        SCMP_SYS(fstat),        SCMP_SYS(newfstatat),      SCMP_SYS(statx),
        SCMP_SYS(getdents64),   SCMP_SYS(sendto),          SCMP_SYS(sendmsg),
    };
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    /* Not F_SETOWN, with which a descriptor would signal any process of the person's. */
    static const scmp_datum_t controls[] = {F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC};
    for (size_t i = 0; i < ARRAY_LEN(controls); i++) {
        RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), INT_IS(1, controls[i]));
    }
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0),
         SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_SHARED, 0));
}

/* Landlock decides which files. With no socket but TCP's and connected pairs, it reaches none of
 * the host's Unix sockets, through which it could have a program started. */
static void supervisor_filter(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(write),          SCMP_SYS(mkdirat),         SCMP_SYS(renameat),
        SCMP_SYS(renameat2),      SCMP_SYS(unlinkat),        SCMP_SYS(connect),
        SCMP_SYS(accept4),        SCMP_SYS(shutdown),        SCMP_SYS(getsockopt),
        SCMP_SYS(setsockopt),     SCMP_SYS(getsockname),     SCMP_SYS(poll),
        SCMP_SYS(ppoll),          SCMP_SYS(epoll_create1),   SCMP_SYS(epoll_ctl),
        SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime), SCMP_SYS(pipe2),
        SCMP_SYS(wait4),
    };
    allow_basics(filter);
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    struct scmp_arg_cmp stream = SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_STREAM);
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), INT_IS(0, AF_INET), stream);
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), INT_IS(0, AF_INET6), stream);
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), INT_IS(0, AF_UNIX),
         SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_SEQPACKET));
}

/* For a process that only looks at a sandbox's files and processes. */
static void inspector_filter(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(readlinkat), SCMP_SYS(faccessat),   SCMP_SYS(faccessat2),
        SCMP_SYS(pidfd_open), SCMP_SYS(pidfd_getfd),
    };
    allow_basics(filter);
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(openat),
         SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, 0));
}

/* Under a Landlock ruleset that allows no file. A proof resolves the links in a policy's paths. */
static void broker_filter(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(write),      SCMP_SYS(poll),      SCMP_SYS(ppoll),
        SCMP_SYS(setsockopt), SCMP_SYS(wait4),     SCMP_SYS(readlinkat),
        SCMP_SYS(access),     SCMP_SYS(faccessat), SCMP_SYS(faccessat2),
    };
    allow_basics(filter);
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), INT_IS(0, AF_UNIX),
         SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_SEQPACKET));
}

/* For ringfort-screen: messages on the channel that it has, and memory. */
static void screen_filter(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(recvmsg),         SCMP_SYS(sendmsg),       SCMP_SYS(brk),
        SCMP_SYS(munmap),          SCMP_SYS(mremap),        SCMP_SYS(madvise),
        SCMP_SYS(getrandom),       SCMP_SYS(clock_gettime), SCMP_SYS(sigaltstack),
        SCMP_SYS(restart_syscall), SCMP_SYS(exit_group),
    };
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
}

/* For one whose libraries are the system's choice. */
static void no_exec_filter(scmp_filter_ctx filter)
{
    static const int forbidden[] = {SCMP_SYS(execve), SCMP_SYS(execveat), SCMP_SYS(ptrace),
                                    SCMP_SYS(process_vm_writev)};
    add_each(filter, FAIL(EPERM), forbidden, ARRAY_LEN(forbidden));
}

/* Landlock decides which files. It does not cover modes, owners or times, so of those calls there
 * is only futimens, which names no path. */
static void unpack_filter(scmp_filter_ctx filter)
{
    static const int allowed[] = {
        SCMP_SYS(read),         SCMP_SYS(write),
        SCMP_SYS(close),        SCMP_SYS(lseek),
        SCMP_SYS(openat2),      SCMP_SYS(fstat),
        SCMP_SYS(newfstatat),   SCMP_SYS(getdents64),
        SCMP_SYS(readlinkat),   SCMP_SYS(mkdirat),
        SCMP_SYS(symlinkat),    SCMP_SYS(linkat),
        SCMP_SYS(unlinkat),     SCMP_SYS(renameat),
        SCMP_SYS(brk),          SCMP_SYS(munmap),
        SCMP_SYS(mremap),       SCMP_SYS(madvise),
        SCMP_SYS(futex),        SCMP_SYS(getrandom),
        SCMP_SYS(getpid),       SCMP_SYS(gettid),
        SCMP_SYS(geteuid),      SCMP_SYS(clock_gettime),
        SCMP_SYS(rt_sigreturn), SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(sigaltstack),  SCMP_SYS(restart_syscall),
        SCMP_SYS(exit),         SCMP_SYS(exit_group),
        SCMP_SYS(statx),
    };
    add_each(filter, SCMP_ACT_ALLOW, allowed, ARRAY_LEN(allowed));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(utimensat), SCMP_A1(SCMP_CMP_EQ, 0));
}

/* For ringfort-team and ringfort-server. Landlock decides which files, and there is no call here
 * that changes a mode, an owner or a time, that starts a process, or that reaches another. */
static void tls_filter(scmp_filter_ctx filter)
{
    static const char allowed[] =
        "read readv pread64 write writev pwrite64 lseek close fcntl fsync fdatasync ftruncate "
        "openat openat2 stat lstat fstat newfstatat statx access faccessat getdents64 getcwd "
        "readlink readlinkat mkdirat unlink unlinkat renameat connect accept4 shutdown recvfrom "
        "recvmsg sendto sendmsg sendmmsg getsockopt setsockopt getsockname getpeername pipe pipe2 "
        "poll ppoll epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 signalfd4 brk mmap "
        "mprotect munmap mremap madvise futex rseq set_robust_list sched_getaffinity sched_yield "
        "getrandom getpid gettid getuid geteuid getgid getegid uname sysinfo clock_gettime "
        "clock_nanosleep gettimeofday time rt_sigaction rt_sigreturn rt_sigprocmask "
        "rt_sigpending rt_sigtimedwait sigaltstack restart_syscall exit exit_group ";
    for (const char *at = allowed; *at; at = strchr(at, ' ') + 1) {
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(at, " "), at);
        add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0, NULL);
    }
    add(filter, FAIL(ENOSYS), SCMP_SYS(clone3), 0, NULL);
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), HAS_BITS(0, CLONE_THREAD));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), INT_IS(0, 0));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), INT_IS(1, FIONREAD));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), INT_IS(0, AF_UNIX));
    RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), INT_IS(0, AF_UNIX));
    static const scmp_datum_t protocols[] = {0, IPPROTO_TCP, IPPROTO_UDP};
    for (size_t i = 0; i < ARRAY_LEN(protocols); i++) {
        for (scmp_datum_t type = SOCK_STREAM; type <= SOCK_DGRAM; type++) {
            struct scmp_arg_cmp is_type = SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, type);
            RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), INT_IS(0, AF_INET), is_type,
                 INT_IS(2, protocols[i]));
            RULE(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), INT_IS(0, AF_INET6), is_type,
                 INT_IS(2, protocols[i]));
        }
    }
}

static const struct recipe {
    const char *name;
    uint32_t otherwise;
    void (*fill)(scmp_filter_ctx);
    void (*write_ahead)(struct program *, const struct abi *);
    bool admits_32_bit; /* for those that a sandbox's commands run under */
} recipes[] = {
    {"sandbox", SCMP_ACT_ALLOW, sandbox_filter, no_newer_calls, .admits_32_bit = true},
    {"no-setuid", SCMP_ACT_ALLOW, no_setuid_filter, no_setuid_by_fchmodat2, .admits_32_bit = true},
    {"no-unix-sockets", SCMP_ACT_ALLOW, no_unix_sockets_filter, .admits_32_bit = true},
    {"no-sockets", SCMP_ACT_ALLOW, .fill = no_sockets_filter},
    {"workspace", SCMP_ACT_ALLOW, workspace_filter, .write_ahead = no_newer_calls},
    {"gateway", FAIL(EPERM), .fill = gateway_filter},
    {"tls", FAIL(EPERM), .fill = tls_filter},
    {"supervisor", FAIL(EPERM), .fill = supervisor_filter},
    {"broker", FAIL(EPERM), .fill = broker_filter},
    {"inspector", FAIL(EPERM), .fill = inspector_filter},
    {"no-exec", SCMP_ACT_ALLOW, .fill = no_exec_filter},
    {"screen", FAIL(EPERM), .fill = screen_filter},
    {"unpack", FAIL(EPERM), .fill = unpack_filter},
};

static void append_compiled(struct program *program, const struct recipe *recipe,
                            const struct abi *abi, bool as_tree)
{
    scmp_filter_ctx filter = seccomp_init(recipe->otherwise);
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "start");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, as_tree ? 2 : 1), "choose a form");
    check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "leave this machine's architecture");
    check(seccomp_arch_add(filter, abi->architecture), "choose the architecture");
    recipe->fill(filter);
    AUTO_CLOSE int fd = sys_result(memfd_create("program", MFD_CLOEXEC));
    check(fd < 0 ? fd : seccomp_export_bpf(filter, fd), "compile the program");
    seccomp_release(filter);
    struct sock_filter code[BPF_MAXINSNS];
    int bytes = sys_result(pread(fd, code, sizeof code, 0));
    check(bytes, "read the program");
    append(program, code, (size_t)bytes / sizeof *code);
}

/* Each ABI has a part of its own, made from the same rules. A call of any other would walk past
 * them all, and is fatal. The kernel compiles every instruction at each start, so the rarely used
 * part is a list, which is shorter than a tree. */
static void compile(struct program *program, const struct recipe *recipe, const struct abi abis[2])
{
    APPEND(program, LOAD(arch));
    for (size_t i = 0; i <= recipe->admits_32_bit; i++) {
        APPEND(program, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, abis[i].architecture, 1, 0),
               BPF_STMT(BPF_JMP | BPF_JA, 0));
        size_t start = program->len;
        if (i > 0) {
            /* At each start, the kernel tries every number for a verdict that it can cache. It
             * gives up at the load of an argument, which halves the cost of the whole filter. */
            APPEND(program, LOAD(args[0]));
        }
        if (abis[i].architecture == SCMP_ARCH_X86) {
            no_sockets_by_socketcall(program);
        }
        if (recipe->write_ahead) {
            recipe->write_ahead(program, &abis[i]);
        }
        append_compiled(program, recipe, &abis[i], i == 0);
        program->code[start - 1].k = (uint32_t)(program->len - start);
    }
    APPEND(program, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
}

int main(int argc, char **argv)
{
    static struct program program;
    for (size_t i = 0; argc == 4 && i < ARRAY_LEN(machines); i++) {
        for (size_t k = 0; k < ARRAY_LEN(recipes); k++) {
            if (seccomp_arch_resolve_name(argv[1]) == machines[i][0].architecture &&
                str_equal(argv[2], recipes[k].name)) {
                compile(&program, &recipes[k], machines[i]);
            }
        }
    }
    if (program.len == 0) {
        fputs("usage: export_filters x86_64|aarch64 NAME OUTPUT\n", stderr);
        return 2;
    }
    AUTO_CLOSE int fd = sys_result(open(argv[3], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
    check(fd, "create the output");
    size_t bytes = program.len * sizeof *program.code;
    check(write(fd, program.code, bytes) == (ssize_t)bytes ? 0 : -EIO, "write the program");
    return 0;
}
