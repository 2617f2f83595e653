/* The outer end of a job's channel. Runs in whoever asks for the job. It distrusts init. */
#include "proto/job.h"

#include "lib/base/message.h"
#include "lib/base/process.h"
#include "lib/base/subnet.h"
#include "lib/host/host.h"

#define T struct job
const struct schema job_schema = SCHEMA(T, TEXT_FIELD(T, cwd), STRINGS_FIELD(T, argv),
                                        STRINGS_FIELD(T, env), BYTES_FIELD(T, streams));
#undef T

int job_send(int channel, const struct job *job, struct error *err)
{
    int fds[4];
    size_t count = 1;
    for (size_t i = 0; i < 3; i++) {
        if (job->streams[i] >= 0) {
            fds[count++] = job->streams[i];
        }
    }
    AUTO_CLOSE int file = fds[0] = codec_write_file(&job_schema, job);
    int r = file < 0 ? file : message_send(channel, JOB_START, BYTES_OF(job->terminal), fds, count);
    return r < 0 && r != -EPIPE && r != -ECONNRESET
               ? error_cause(err, r, "cannot hand the command to the sandbox")
               : 0;
}

void job_signal(int channel, int number)
{
    best_effort(message_send(channel, JOB_SIGNAL, BYTES_OF((uint8_t){(uint8_t)number}), NULL, 0));
}

int job_read_failure(struct reader *body, struct error *err)
{
    if (!error_read(body, err)) {
        return error_set(err, -EBADMSG, "the sandbox's init failed");
    }
    return host_suspect(err);
}

int job_await_walls(int channel, struct error *err)
{
    AUTO_MESSAGE(message);
    bool failed = message_receive(channel, 0, &message) == 0 && message.type == JOB_FAILED;
    return failed ? job_read_failure(&message.body, err) : 0;
}

int job_await(int channel, struct error *err)
{
    for (;;) {
        AUTO_MESSAGE(message);
        int value;
        int r = message_receive(channel, 0, &message);
        if (r < 0) {
            return error_cause(err, r, "the sandbox's init does not answer");
        }
        if (message.type == JOB_FAILED) {
            return job_read_failure(&message.body, err);
        }
        if (message.type == JOB_NOT_RUN && read_bytes(&message.body, sizeof value, &value)) {
            return error_cause(err, -value, "cannot start a helper inside the walls");
        }
        if (message.type == JOB_ENDED && read_bytes(&message.body, sizeof value, &value)) {
            return process_status_code(value);
        }
    }
}

void job_add_defaults(struct arena *arena, struct strings *env, const char *const *settings)
{
    for (; *settings; settings++) {
        size_t name_len = strcspn(*settings, "=") + 1;
        size_t at = 0;
        while (at < env->len && strncmp(env->items[at], *settings, name_len) != 0) {
            at++;
        }
        if (at == env->len) {
            strings_add(arena, env, *settings);
        }
    }
}

void job_add_proxy_variables(struct arena *arena, struct strings *env)
{
    static const char *const settings[] = {
        "http_proxy=" SUBNET_PROXY_URL,
        "HTTP_PROXY=" SUBNET_PROXY_URL,
        "https_proxy=" SUBNET_PROXY_URL,
        "HTTPS_PROXY=" SUBNET_PROXY_URL,
        "all_proxy=" SUBNET_PROXY_URL,
        "ALL_PROXY=" SUBNET_PROXY_URL,
        "no_proxy=localhost,127.0.0.1,::1",
        "NO_PROXY=localhost,127.0.0.1,::1",
        "NODE_USE_ENV_PROXY=1",
        NULL,
    };
    job_add_defaults(arena, env, settings);
}
