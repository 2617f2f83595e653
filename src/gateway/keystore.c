/* Writes a JKS file, since Java reads no PEM. Runs in the gateway's executable, on the user's
 * roots. */
#include "gateway/authority.h"
#include "gateway/roots.h"

#include <openssl/evp.h>

#define MAGIC 0xfeedfeedU
#define VERSION 2
#define TRUSTED_CERTIFICATE 2

static void add_utf(struct buf *out, const char *text)
{
    buf_add_be16(out, (uint16_t)strlen(text));
    buf_add_text(out, text);
}

int keystore_write(const struct roots *roots, struct buf *out)
{
    /* The customary password in UTF-16, and the format's fixed salt. Neither is a secret. */
    static const char seal[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf entries = {0};
    uint32_t count = 0;
    list_each (root, roots->list) {
        if (root->plain) {
            buf_add_be32(&entries, TRUSTED_CERTIFICATE);
            add_utf(&entries, arena_printf(&arena, "root-%u", count++));
            buf_add(&entries, BYTES_OF((uint64_t){0})); /* when it was added */
            add_utf(&entries, "X.509");
            buf_add_be32(&entries, (uint32_t)root->der.len);
            buf_add(&entries, root->der);
        }
    }
    AUTO_BUF struct buf sealed = {0};
    buf_add_bytes(&sealed, seal, sizeof seal - 1);
    buf_add_be32(&sealed, MAGIC);
    buf_add_be32(&sealed, VERSION);
    buf_add_be32(&sealed, count);
    buf_add(&sealed, buf_span(&entries));

    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned digest_len;
    if (!EVP_Digest(buf_span(&sealed).data, sealed.len, digest, &digest_len, EVP_sha1(), NULL)) {
        return -EIO;
    }
    buf_drop(&sealed, sizeof seal - 1);
    buf_add(out, buf_span(&sealed));
    buf_add_bytes(out, digest, digest_len);
    return 0;
}
