/* Holds the keys, and has a key's command run again before each value's lifetime ends. A login on
 * the host has ringfort-login for its command. Runs in the supervisor, whose event loop a renewal
 * never holds up. The commands are the person's own. */
#include "supervisor/keys/keys.h"

#include "lib/aws/credentials.h"
#include "lib/base/clock.h"
#include "lib/base/path.h"
#include "lib/io/events.h"
#include "proto/key_command.h"
#include "proto/login.h"

#include <sys/inotify.h>
#include <sys/timerfd.h>

#define RETRY_MS_MAX 60000
#define RETRY_DOUBLINGS_MAX 16U
/* A login may have changed before the watch on it began. */
#define LOGIN_FIRST_LOOK_MS 1000

/* Temporary credentials that state no expiry are asked for every five minutes. */
#define AWS_UNSTATED_LIFETIME_MS 400000
#define AWS_LIFETIME_MS_MIN 2000

static bool is_aws(const struct run_key *key)
{
    return aws_credentials_unpack(secret_span(&key->value), &(struct aws_credentials){0});
}

/* From when the command started. Zero if the value holds for the whole run. */
static int64_t lifetime_of(const struct run_key *key)
{
    int64_t given_ms = key->plan->login_file ? LOGIN_WAIT_MS_MAX : key->plan->lifetime_ms;
    struct aws_credentials aws = {0};
    if (!aws_credentials_unpack(secret_span(&key->value), &aws) || aws.expires_ms == 0) {
        return given_ms == 0 && aws.token.len > 0 ? AWS_UNSTATED_LIFETIME_MS : given_ms;
    }
    int64_t stated_ms =
        MAX(aws.expires_ms - clock_now_ms() + key_clock_ms() - key->asked_ms, AWS_LIFETIME_MS_MIN);
    return given_ms ? MIN(given_ms, stated_ms) : stated_ms;
}

/* The last quarter of the lifetime is left for the command, and for trying again. */
static void schedule(const struct run_key *key)
{
    bool login = key->plan->login_file;
    int64_t lifetime_ms = lifetime_of(key);
    if (lifetime_ms == 0) {
        return;
    }
    int64_t retry_ms = MIN(lifetime_ms / 32, RETRY_MS_MAX / 8)
                       << MIN(key->failures, RETRY_DOUBLINGS_MAX);
    int64_t wait_ms =
        login ? key->login_wait_ms : lifetime_ms / 4 * 3 - (key_clock_ms() - key->asked_ms);
    wait_ms = key->failures > 0 ? MIN(retry_ms, RETRY_MS_MAX) : wait_ms;
    timer_set_ms(event_get_fd(key->due), key->overtaken ? 0 : wait_ms);
}

static void take_value(struct run_key *key, struct span value)
{
    /* A command that prints a variable of ours finds the placeholder there by now. */
    if (!span_equal(value, secret_span(&key->value)) && !span_is(value, key->plan->placeholder)) {
        secret_wipe(&key->value);
        key->value = secret_of(value);
        key->keys->renewed(key->keys->owner, key->plan->env);
    }
}

static int take_output(struct run_key *key)
{
    AUTO_SECRET struct secret packed = {0};
    struct span value = {0};
    int64_t *wait_ms = key->plan->login_file ? &key->login_wait_ms : NULL;
    int r = is_aws(key) ? aws_credentials_parse(secret_span(&key->capture.output),
                                                "the command's output", &packed, &key->failure)
                        : key_read_output(&key->capture, wait_ms, &value, &key->failure);
    if (r == 0) {
        take_value(key, packed.len > 0 ? secret_span(&packed) : value);
    }
    return r;
}

static void end_attempt(struct run_key *key)
{
    event_clear(&key->progress);
    capture_clear(&key->capture);
}

/* After a failure the old value stays in use: only its host knows whether it still holds. */
static void conclude(struct run_key *key, int result)
{
    const struct notifier *alarm = key->keys->alarm;
    if (result == 0 && take_output(key) == 0) {
        if (key->failures > 0) {
            notify(alarm, "the key %s is renewed again", key->plan->env);
        }
        key->failures = 0;
    } else if (key->failures++ == 0) {
        const struct host_program *command = &key->plan->command;
        best_effort(is_aws(key) && key_advise_on_aws(&command->argv, &command->env, &key->failure));
        notify(alarm, "the key %s was not renewed, so the old value stays in use for now: %s%s%s",
               key->plan->env, key->failure.what, is_aws(key) ? "; " : "",
               is_aws(key) ? key->failure.remedy : "");
    }
    end_attempt(key);
    schedule(key);
}

static void on_progress(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct run_key *key = context;
    int r = capture_step(&key->capture, &key->failure);
    if (r <= 0) {
        conclude(key, r);
    }
}

static int start_command(void *owner, const int streams[3])
{
    const struct run_key *key = owner;
    return spawner_start_program(key->keys->spawner, PROGRAM_KEY_COMMAND,
                                 (size_t)(key - key->keys->all.items), streams, 3);
}

static int end_command(void *owner, int *handle, bool by_force)
{
    const struct run_key *key = owner;
    return (by_force ? program_kill : program_wait)(key->keys->spawner, handle);
}

static void on_due(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct run_key *key = context;
    const struct planned_key *plan = key->plan;
    uint64_t expirations;
    if (read(fd, &expirations, sizeof expirations) < 0) {
        return;
    }
    key->overtaken = false;
    key->asked_ms = key_clock_ms();
    key->capture =
        key_prepare_command(plan->login_spec, plan->lifetime_ms, secret_span(&key->value));
    key->capture.runner = (struct capture_runner){plan->command.argv.items[0], plan->command.path,
                                                  start_command, end_command, key};
    int r = capture_start(&key->capture, &key->failure);
    if (r < 0) {
        conclude(key, r);
        return;
    }
    key->progress = event_watch(event_get_base(key->due), key->capture.fd, on_progress, key);
}

static bool names_login(const struct run_key *key, int watch_fd)
{
    char bytes[4 * KIB];
    ssize_t len = read(watch_fd, bytes, sizeof bytes);
    struct reader in = reader_of((struct span){bytes, (size_t)MAX(len, 0)});
    struct inotify_event event;
    struct span name;
    while (read_bytes(&in, sizeof event, &event) && read_span(&in, event.len, &name)) {
        if (name.len == 0 || str_equal(name.data, path_name(key->plan->login_file))) {
            return true;
        }
    }
    return false;
}

/* When someone else refreshes a login, the token that we have may stop working at once. */
static void on_login_changed(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct run_key *key = context;
    if (names_login(key, fd)) {
        key->overtaken = true;
        if (!key->progress) {
            schedule(key);
        }
    }
}

/* Its folder is watched, since a new file takes the old one's place. Without inotify, the timer
 * alone finds a change. */
static void watch_login(struct run_key *key, struct arena *arena, struct event_base *events)
{
    AUTO_CLOSE int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (inotify_add_watch(fd, path_parent(arena, key->plan->login_file),
                          IN_MOVED_TO | IN_CLOSE_WRITE) >= 0) {
        key->watch = event_watch(events, take_fd(&fd), on_login_changed, key);
    }
}

void keys_open(struct run_keys *keys, const struct plan *plan, struct arena *arena,
               struct event_base *events)
{
    list_each (planned, plan->keys) {
        list_add(arena, keys->all,
                 {keys, planned, .asked_ms = planned->asked_ms,
                  MIN(planned->login_wait_ms, LOGIN_FIRST_LOOK_MS)});
    }
    list_each (key, keys->all) {
        if (!key->plan->command.path) {
            continue;
        }
        int timer_fd = sys_result(timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
        if (timer_fd < 0) {
            notify(keys->alarm, "the key %s will not be renewed: %s", key->plan->env,
                   strerror(-timer_fd));
            continue;
        }
        key->due = event_watch(events, timer_fd, on_due, key);
        if (key->plan->login_file) {
            watch_login(key, arena, events);
        }
        schedule(key);
    }
}

bool keys_take(struct run_keys *keys, struct message *message)
{
    uint32_t index;
    bool known = read_be32(&message->body, &index) && index < keys->all.len;
    if (known) {
        struct run_key *key = &keys->all.items[index];
        take_value(key, message->body.rest);
        if (key->due && is_aws(key)) { /* they say themselves when they expire */
            schedule(key);
        }
    }
    explicit_bzero(message->bytes, sizeof message->bytes);
    return known;
}

struct span keys_value(const struct run_keys *keys, const char *env)
{
    list_each (key, keys->all) {
        if (str_equal(key->plan->env, env)) {
            return secret_span(&key->value);
        }
    }
    return span_of("");
}

struct key_masks keys_masks(const struct run_keys *keys, struct arena *arena)
{
    struct key_masks masks = {0};
    list_each (key, keys->all) {
        struct aws_credentials aws = {.id = secret_span(&key->value)};
        if (aws_credentials_unpack(secret_span(&key->value), &aws)) {
            list_add(
                arena, masks,
                {AWS_SECRET_VARIABLE, usual_placeholder(arena, AWS_SECRET_VARIABLE), aws.secret});
            list_add(arena, masks,
                     {AWS_TOKEN_VARIABLE, usual_placeholder(arena, AWS_TOKEN_VARIABLE), aws.token});
        }
        list_add(arena, masks, {key->plan->env, key->plan->placeholder, aws.id});
    }
    return masks;
}

void keys_stop(struct run_keys *keys)
{
    list_each (key, keys->all) {
        end_attempt(key);
        best_effort(key->due && event_del(key->due));
        best_effort(key->watch && event_del(key->watch));
        /* Again, since a full-screen program will have drawn over the first notice. */
        if (key->failures > 0) {
            notify(keys->alarm, "the last %u renewal%s of the key %s failed: %s", key->failures,
                   plural(key->failures), key->plan->env, key->failure.what);
        }
    }
}

void keys_wipe(struct run_keys *keys)
{
    list_each (key, keys->all) {
        secret_wipe(&key->value);
    }
}
