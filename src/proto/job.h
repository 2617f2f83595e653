/* A job is one command in a sandbox. Whoever asks for it and whoever runs it share a channel. */
#pragma once

#include "lib/base/error.h"
#include "proto/codec.h"

#include <sys/ioctl.h>
#include <termios.h>

enum job_message {
    /* Inward. */
    JOB_MAPPED = 1, /* to init: its ids are in place */
    JOB_START,      /* struct job_terminal; a file with the command, then the streams */
    JOB_SIGNAL,     /* one byte */
    JOB_ATTACH,     /* to init: the channel of one more job */
    /* Outward. */
    JOB_NETWORK,  /* from init: the sockets of enum network_socket */
    JOB_FAILED,   /* struct error; nothing was run */
    JOB_TERMINAL, /* the master and the slave side of the job's terminal */
    JOB_NOT_RUN,  /* the errno of exec; JOB_ENDED follows */
    JOB_STOPPED,
    JOB_ENDED, /* a wait status */
    /* Inward, to an init that was pre-forked: a file with the rest of its walls. */
    JOB_REST,
    /* Outward, from init: one byte, with every enum usage_mark so far. */
    JOB_USAGE,
    JOB_READY,   /* from init: the walls stand */
    JOB_RUNNING, /* of a job with a terminal: exec is over, and has failed only if that was said */
};

enum usage_mark {
    USAGE_SCRATCH_FULL = 1,
    /* System V objects took it past the limit. The kernel does not refuse those. */
    USAGE_SCRATCH_PASSED = 2,
    USAGE_PROCESSES_FULL = 4,
    /* The command failed, just after starting enough between two looks to have reached the limit.
     */
    USAGE_PROCESSES_SUSPECT = 8,
    /* data/wrapper.sh has sent init a signal for it: the first for the first, and so on. */
    USAGE_WANTED_ROOT = 16,
    USAGE_WANTED_ENGINE = 32,
    USAGE_WANTED_POSTGRES = 64,
    USAGE_NO_OVERLAY = 128, /* the kernel refused a MOUNT_OVERLAY */
};

#define USAGE_FIRST_SIGNAL 62

enum network_socket {
    NETWORK_DNS,
    NETWORK_LISTENER,
    NETWORK_NETFILTER, /* sets up the firewall, and then hears of the packets it refuses */
    NETWORK_ROUTES,
    NETWORK_REFUSALS,    /* reads which ports of loopback have refused a connection */
    NETWORK_DIAGNOSTICS, /* lists the TCP sockets */
    NETWORK_SOCKET_COUNT,
};

struct job_terminal {
    bool wanted;
    bool on_stream[3];
    struct termios modes;
    struct winsize size;
};

struct job {
    struct strings argv; /* empty in a first job: see job_serve */
    struct strings env;  /* NAME=VALUE; an attached job's are laid over the first job's */
    const char *cwd;     /* "" in an attached job: the first job's */
    struct job_terminal terminal;
    int streams[3]; /* those that are not on the terminal; a negative one is /dev/null */
};

/* The file of JOB_START. Its streams say only which descriptors follow it. */
extern const struct schema job_schema;

/* That the other end has gone is no failure: its reason is waiting on the channel. */
MUST_CHECK int job_send(int channel, const struct job *job, struct error *err);
void job_signal(int channel, int number);
/* For a job with no terminal that has been sent: returns its status as a shell would, or fails if
 * it never ran. */
MUST_CHECK int job_await(int channel, struct error *err);
/* For the first job, before it is sent: fails if init could not raise the walls. */
MUST_CHECK int job_await_walls(int channel, struct error *err);
/* Fills `err` from a JOB_FAILED message's body. */
int job_read_failure(struct reader *body, struct error *err);

/* Adds each NAME=VALUE whose name is not set. */
void job_add_defaults(struct arena *arena, struct strings *env, const char *const *settings);

#define NETWORK_CAPTURE_REMEDY \
    "sudo modprobe -a nf_tables nft_chain_nat nft_redir nft_reject_ipv4 nft_log nfnetlink_log"
/* What points programs at the gateway as a proxy, where their connections cannot be captured. */
void job_add_proxy_variables(struct arena *arena, struct strings *env);
