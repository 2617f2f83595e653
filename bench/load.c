/* The gateway benchmark's HTTP/1.1 client. wrk and h2load cannot use sandbox-runtime's CONNECT
 * proxy, and curl costs more than the proxies do. Like the first two, it does not verify the
 * certificate. It never resumes a session, and fails on any answer but a 200 of the right size.
 *
 *   load MODE HOST PORT PATH SIZE COUNT SECONDS
 *
 * It prints a line of latencies, then the number of answers and the time taken, all in seconds. */
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define TEXT_MAX 1024
#define COUNT_MAX 16384
#define EVENT_BYTES 28 /* "data: ", twenty digits of nanoseconds, and two newlines */

struct load {
    const char *host;
    long size;
    long count;
    double deadline;
    SSL_CTX *tls;
    struct addrinfo *peer;
    char request[TEXT_MAX];
    char tunnel_request[2 * TEXT_MAX]; /* empty without a proxy */
    atomic_long done;
};

static void require(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        _exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void open_tunnel(const struct load *load, int fd)
{
    char answer[TEXT_MAX] = "";
    require(write(fd, load->tunnel_request, strlen(load->tunnel_request)) > 0, "CONNECT failed");
    for (size_t len = 0; !strstr(answer, "\r\n\r\n"); len = strlen(answer)) {
        require(read(fd, answer + len, sizeof answer - 1 - len) > 0, "CONNECT was not answered");
    }
    require(strncmp(answer, "HTTP/1.1 200", 12) == 0, answer);
}

/* A buffer over TLS over a socket. Only a download earns large reads. */
static BIO *dial(const struct load *load)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(fd >= 0, "no descriptor is left");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){20, 0}, sizeof(struct timeval));
    require(connect(fd, load->peer->ai_addr, load->peer->ai_addrlen) == 0, "cannot connect");
    if (load->tunnel_request[0]) {
        open_tunnel(load, fd);
    }
    SSL *ssl = SSL_new(load->tls);
    BIO *wire = BIO_new_socket(fd, BIO_CLOSE);
    SSL_set_bio(ssl, wire, wire);
    SSL_set_tlsext_host_name(ssl, load->host);
    if (load->size > 1 << 20) {
        SSL_set_default_read_buffer_len(ssl, 1 << 18);
    }
    if (SSL_connect(ssl) != 1) {
        fprintf(stderr, "after %ld answers, ", (long)load->done);
        require(false, "a handshake failed");
    }
    BIO *secure = BIO_new(BIO_f_ssl());
    BIO_set_ssl(secure, ssl, BIO_CLOSE);
    return BIO_push(BIO_new(BIO_f_buffer()), secure);
}

static void ask(const struct load *load, BIO *link)
{
    require(BIO_puts(BIO_next(link), load->request) > 0, "cannot send the request");
}

/* Returns the stated length, or -1. */
static long read_head(BIO *link)
{
    char line[TEXT_MAX];
    long length = -1;
    require(BIO_gets(link, line, sizeof line) > 0, "no answer came");
    require(strncmp(line, "HTTP/1.1 200 ", 13) == 0, line);
    while (strcmp(line, "\r\n") != 0) {
        require(BIO_gets(link, line, sizeof line) > 0, "the head was cut");
        if (strncasecmp(line, "content-length:", 15) == 0) {
            length = strtol(line + 15, NULL, 10);
        }
    }
    return length;
}

static void read_answer(struct load *load, BIO *link)
{
    char body[1 << 16];
    require(read_head(link) == load->size, "an answer has the wrong length");
    for (long left = load->size; left > 0;) {
        int got = BIO_read(link, body, left < (long)sizeof body ? (int)left : (int)sizeof body);
        require(got > 0, "the body was cut");
        left -= got;
    }
    load->done++;
}

/* COUNT connections, each with one request in flight until the time is up. */
static void repeat(struct load *load)
{
    BIO *links[COUNT_MAX] = {0};
    for (long i = 0; i < load->count; i++) {
        links[i] = dial(load);
        ask(load, links[i]);
    }
    for (bool again = true; again;) {
        again = now() < load->deadline;
        for (long i = 0; i < load->count; i++) {
            read_answer(load, links[i]);
            if (again) {
                ask(load, links[i]);
            }
        }
    }
}

static void *reconnect_until_deadline(void *argument)
{
    struct load *load = argument;
    for (double start; (start = now()) < load->deadline;) {
        BIO *link = dial(load);
        ask(load, link);
        read_answer(load, link);
        printf("%.7f ", now() - start);
        BIO_ssl_shutdown(link);
        BIO_free_all(link);
    }
    return NULL;
}

/* COUNT at a time, a connection for each request. */
static void reconnect(struct load *load)
{
    pthread_t threads[COUNT_MAX];
    for (long i = 0; i < load->count; i++) {
        require(pthread_create(&threads[i], NULL, reconnect_until_deadline, load) == 0, "threads");
    }
    for (long i = 0; i < load->count; i++) {
        pthread_join(threads[i], NULL);
    }
}

/* COUNT connections, each used twice: the second time shows that all were open at once. */
static void hold(struct load *load)
{
    BIO *links[COUNT_MAX] = {0};
    for (long i = 0; i < 2 * load->count; i++) {
        BIO **link = &links[i % load->count];
        *link = *link ? *link : dial(load);
        ask(load, *link);
        read_answer(load, *link);
    }
}

/* COUNT downloads that are begun and never read. */
static void stall(struct load *load)
{
    for (; load->done < load->count; load->done++) {
        BIO *link = dial(load);
        ask(load, link);
        require(read_head(link) == load->size, "an answer has the wrong length");
    }
    while (now() < load->deadline) {
        usleep(10000);
    }
}

/* COUNT events, each holding the time at which it was sent. */
static void events(struct load *load)
{
    BIO *link = dial(load);
    char line[TEXT_MAX];
    char event[EVENT_BYTES + 1] = "";
    size_t filled = 0;
    ask(load, link);
    require(read_head(link) < 0, "the stream is not chunked");
    for (long left = 1; left > 0;) {
        require(BIO_gets(link, line, sizeof line) > 0, "the stream was cut");
        left = strtol(line, NULL, 16);
        for (long i = 0; i < left; i++) {
            require(BIO_read(link, event + filled, 1) == 1, "a chunk was cut");
            filled = (filled + 1) % EVENT_BYTES;
            if (filled == 0) {
                printf("%.7f ", now() - strtod(event + 6, NULL) / 1e9);
                load->done++;
            }
        }
        require(BIO_gets(link, line, sizeof line) == 2, "a chunk has no end");
    }
    require(load->done == load->count, "events are missing");
}

static void find_peer(struct load *load, const char *port)
{
    const char *proxy = getenv("HTTPS_PROXY");
    char login[TEXT_MAX / 2];
    char proxy_host[256];
    char proxy_port[8];
    if (proxy) {
        unsigned char encoded[TEXT_MAX];
        require(sscanf(proxy, "http://%511[^@]@%255[^:]:%7[0-9]", login, proxy_host, proxy_port) ==
                    3,
                "HTTPS_PROXY is not http://LOGIN@HOST:PORT");
        EVP_EncodeBlock(encoded, (unsigned char *)login, (int)strlen(login));
        snprintf(load->tunnel_request, sizeof load->tunnel_request,
                 "CONNECT %s:%s HTTP/1.1\r\nHost: %s:%s\r\nProxy-Authorization: Basic %s\r\n\r\n",
                 load->host, port, load->host, port, encoded);
    }
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    require(getaddrinfo(proxy ? proxy_host : load->host, proxy ? proxy_port : port, &hints,
                        &load->peer) == 0,
            "the name is not known");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(struct load *);
    } modes[] = {{"repeat", repeat}, {"reconnect", reconnect}, {"hold", hold},
                 {"stall", stall},   {"events", events},       {0}};
    require(argc == 8, "usage: load MODE HOST PORT PATH SIZE COUNT SECONDS");
    size_t mode = 0;
    while (strcmp(modes[mode].name, argv[1]) != 0) {
        require(modes[++mode].name, "no such mode");
    }
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct load load = {argv[2], strtol(argv[5], NULL, 10), strtol(argv[6], NULL, 10),
                        .tls = SSL_CTX_new(TLS_client_method())};
    require(load.count > 0 && load.count <= COUNT_MAX, "COUNT is out of range");
    SSL_CTX_set_min_proto_version(load.tls, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(load.tls, "TLS_AES_128_GCM_SHA256");
    /* What most clients offer first. A slower group would hide the proxy behind arithmetic. */
    SSL_CTX_set1_groups_list(load.tls, "X25519");
    SSL_CTX_set_alpn_protos(load.tls, (const unsigned char *)"\x08http/1.1", 9);
    SSL_CTX_set_read_ahead(load.tls, 1);
    snprintf(load.request, sizeof load.request,
             "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: load\r\nAccept: */*\r\n\r\n", argv[4],
             load.host);
    find_peer(&load, argv[3]);

    double start = now();
    load.deadline = start + strtod(argv[7], NULL);
    modes[mode].run(&load);
    printf("\n%ld %f\n", (long)load.done, now() - start);
    return 0;
}
