/* Keeps the folder that sandboxes see as /etc: a link to each entry of the host's, and a few files
 * of our own. Runs in whoever makes a layout.
 *
 * A bind over a single file would be lost as soon as the host replaced that file, as network
 * managers do with resolv.conf. Making the links costs a tenth of a start, so they are kept, and
 * changed in place, one at a time, since running sandboxes share the folder. */
#include "proto/layout.h"

#include "lib/base/builtin.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/subnet.h"
#include "lib/base/text.h"
#include "lib/base/tree.h"

#define FOLDER "etc"
#define WRAPPERS_FOLDER "ringfort-wrappers" /* SANDBOX_WRAPPERS */
#define WRAPPER_FILE ".wrapper"
#define STAMP_FILE "etc.stamp"
#define SSH_DROP_INS "/etc/ssh/ssh_config.d"
/* The user's password is empty, so that `ringfort ssh-proxy` needs no key. */
#define PASSWD(home, shell)                                                          \
    "root:x:0:0:root:/root:/bin/false\n" SANDBOX_USER "::1000:1000::" home ":" shell \
    "\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"

static const char *const own_files[][2] = {
    {"resolv.conf", "nameserver " SUBNET_SELF_TEXT "\n"},
    {"nsswitch.conf",
     "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n"},
    {"group", "root:x:0:\n" SANDBOX_USER ":x:1000:\nnogroup:x:65534:\n"},
    {"passwd", PASSWD(SANDBOX_HOME, "/bin/sh")},
    {"hosts", SANDBOX_HOSTS},
    {"hostname", SANDBOX_HOSTNAME "\n"},
};

/* A login shell would else lose the person's toolchains, which their own ~/.profile adds again. */
static const char profile[] =
    "ringfort_path=$PATH\n"
    "[ ! -r " SANDBOX_HOST_ETC "/profile ] || . " SANDBOX_HOST_ETC "/profile\n"
    "[ \"$PATH\" = \"$ringfort_path\" ] || PATH=$ringfort_path:$PATH\n"
    "unset ringfort_path\n";

/* Those that the system has get data/wrapper.sh before them. */
static const char *const wrapped_programs[] = {
    "sudo",   "su",      "doas",    "pkexec", "apt",    "apt-get", "aptitude",
    "dnf",    "yum",     "zypper",  "apk",    "pacman", "docker",  "docker-compose",
    "podman", "buildah", "nerdctl", "psql",
};

const char *layout_passwd(struct arena *arena, const char *home, const char *shell)
{
    return arena_printf(arena, PASSWD("%s", "%s"), home, shell);
}

bool layout_is_own_etc(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(own_files); i++) {
        if (str_equal(own_files[i][0], name)) {
            return true;
        }
    }
    return false;
}

static int set_link(struct arena *arena, int host_fd, int fd, const char *name)
{
    /* The host's own links are copied, since they may be relative to /etc. */
    const char *wanted = path_join(arena, SANDBOX_HOST_ETC, name);
    const char *present = "";
    best_effort(read_link(arena, host_fd, name, &wanted));
    int r = read_link(arena, fd, name, &present);
    if (str_equal(present, wanted)) {
        return 0;
    }
    if (r != -ENOENT) {
        unlinkat(fd, name, 0);
    }
    return symlinkat(wanted, fd, name) == 0 || errno == EEXIST ? 0 : errno_code();
}

int layout_keep_own_etc(int etc_fd, const char *shell)
{
    AUTO_ARENA struct arena arena = {0};
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(own_files); i++) {
        /* Some agents take their shell from passwd, and models write for bash. */
        struct span text = span_of(text_replace(&arena, own_files[i][1], "/bin/sh", shell));
        AUTO_BUF struct buf present = {0};
        int found = read_file_beneath(etc_fd, own_files[i][0], KIB, &present);
        r = found == -EISDIR ? tree_remove(etc_fd, own_files[i][0]) : 0;
        if (r == 0 && (found < 0 || !span_equal(buf_span(&present), text))) {
            r = replace_file(etc_fd, own_files[i][0], text, 0644);
        }
    }
    return r;
}

/* Whatever else is in its place goes. */
static int write_own(int etc_fd, const char *name, struct span text, mode_t mode)
{
    int r = replace_file(etc_fd, name, text, mode);
    return r < 0 && tree_remove(etc_fd, name) == 0 ? replace_file(etc_fd, name, text, mode) : r;
}

/* One script with a hard link for each program, so that the stamp need look at only one file, and
 * a caller that resolves the path keeps the name. Without its link, a program only gets no hint. */
static int keep_wrappers(struct arena *arena, int etc_fd)
{
    AUTO_CLOSE int fd = mkdirs_beneath(etc_fd, WRAPPERS_FOLDER, 0755);
    int r = fd < 0 ? fd : write_own(fd, WRAPPER_FILE, builtin_file("wrapper.sh"), 0755);
    for (size_t i = 0; r == 0 && i < ARRAY_LEN(wrapped_programs); i++) {
        const char *name = wrapped_programs[i];
        unlinkat(fd, name, 0);
        if (access(path_join(arena, "/usr/bin", name), X_OK) == 0 ||
            access(path_join(arena, "/usr/local/bin", name), X_OK) == 0) {
            best_effort(linkat(fd, WRAPPER_FILE, fd, name, 0));
        }
    }
    return r;
}

static int renew(struct arena *arena, int state_fd)
{
    struct dir_listing host = {0};
    struct dir_listing ours = {0};
    AUTO_CLOSE int host_fd = open_exact("/etc", O_PATH | O_DIRECTORY);
    AUTO_CLOSE int fd = mkdirs_beneath(state_fd, FOLDER, 0755);
    int r = MIN(host_fd, fd) < 0 ? MIN(host_fd, fd) : dir_read_beneath(arena, host_fd, "", &host);
    r = r < 0 ? r : dir_read_beneath(arena, fd, "", &ours);
    list_each (entry, ours) {
        struct stat st;
        if (entry->type == DT_LNK && fstatat(host_fd, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
            unlinkat(fd, entry->name, 0);
        }
    }
    for (size_t i = 0; r == 0 && i < host.len; i++) {
        r = layout_is_own_etc(host.items[i].name) ||
                    words_contain(WORDS("profile", WRAPPERS_FOLDER), host.items[i].name)
                ? 0
                : set_link(arena, host_fd, fd, host.items[i].name);
    }
    r = r < 0 ? r : keep_wrappers(arena, fd);
    r = r < 0 ? r : write_own(fd, "profile", span_of(profile), 0644);
    return r < 0 ? r : layout_keep_own_etc(fd, sandbox_shell());
}

/* It changes with the host's /etc and programs, with this release's files, and with any harm to
 * those. */
static const char *make_stamp(struct arena *arena, int state_fd, const struct stat *host)
{
    uint64_t hash = span_hash(span_of(sandbox_shell())) + span_hash(span_of(profile)) +
                    span_hash(builtin_file("wrapper.sh"));
    for (const char *const *path = WORDS("/usr/bin", "/usr/local/bin", FOLDER "/profile",
                                         FOLDER "/" WRAPPERS_FOLDER "/" WRAPPER_FILE);
         *path; path++) {
        struct stat st = {0};
        fstatat(state_fd, *path, &st, 0);
        hash += (uint64_t)time_ns(st.st_ctim) + (uint64_t)st.st_size;
    }
    for (size_t i = 0; i < ARRAY_LEN(own_files); i++) {
        struct stat kept = {0};
        fstatat(state_fd, path_join(arena, FOLDER, own_files[i][0]), &kept, 0);
        hash += span_hash(span_of(own_files[i][1])) + (uint64_t)time_ns(kept.st_ctim) +
                (uint64_t)kept.st_size;
    }
    return arena_printf(arena, "1 %jd %jx\n", (intmax_t)time_ns(host->st_ctim), (uintmax_t)hash);
}

int layout_prepare_etc(int state_fd, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf stored = {0};
    struct stat host = {0};
    stat("/etc", &host);
    if (read_file_beneath(state_fd, STAMP_FILE, KIB, &stored) == 0 &&
        str_equal(buf_string(&stored), make_stamp(&arena, state_fd, &host))) {
        return 0;
    }
    mode_t mask = umask(022); /* a sandbox that root started reads these as another user */
    int r = renew(&arena, state_fd);
    umask(mask);
    const char *stamp = make_stamp(&arena, state_fd, &host);
    r = r < 0 ? r : replace_file(state_fd, STAMP_FILE, span_of(stamp), 0600);
    return r < 0 ? error_cause(err, r, "cannot prepare the sandbox's /etc in the state folder") : 0;
}

void layout_add_etc(struct layout *layout, const char *state)
{
    layout_add(layout, (struct mount){MOUNT_READ, SANDBOX_HOST_ETC, .source = "/etc"});
    layout_add(layout, (struct mount){MOUNT_READ, "/etc",
                                      .source = path_join(layout->arena, state, FOLDER)});
    /* ssh gives up on an included file that is neither root's nor the user's, and inside, root's
     * files are nobody's. */
    struct dir_listing drop_ins = {0};
    AUTO_CLOSE int fd = open_exact(SSH_DROP_INS, O_RDONLY | O_DIRECTORY);
    if (fd >= 0 && dir_read(layout->arena, fd, &drop_ins) == 0 && drop_ins.len > 0) {
        layout_hide(layout, SSH_DROP_INS);
    }
}
