/* Writes a JKS file, since Java reads no PEM. Runs in the gateway's executable, on our own CA. */
#include "gateway/authority.h"

#include <openssl/evp.h>

#define MAGIC 0xfeedfeedU
#define VERSION 2
#define TRUSTED_CERTIFICATE 2

static void add_utf(struct buf *out, const char *text)
{
    buf_add_be16(out, (uint16_t)strlen(text));
    buf_add_text(out, text);
}

int keystore_write(const X509 *certificate, struct buf *out)
{
    /* The customary password in UTF-16, and the format's fixed salt. Neither is a secret. */
    static const char seal[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    unsigned char *der = NULL;
    int len = i2d_X509(certificate, &der);
    if (len <= 0) {
        return -EIO;
    }
    AUTO_BUF struct buf sealed = {0};
    buf_add_bytes(&sealed, seal, sizeof seal - 1);
    buf_add_be32(&sealed, MAGIC);
    buf_add_be32(&sealed, VERSION);
    buf_add_be32(&sealed, 1);
    buf_add_be32(&sealed, TRUSTED_CERTIFICATE);
    add_utf(&sealed, "ringfort");
    buf_add(&sealed, BYTES_OF((uint64_t){0})); /* when it was added */
    add_utf(&sealed, "X.509");
    buf_add_be32(&sealed, (uint32_t)len);
    buf_add_bytes(&sealed, der, (size_t)len);
    OPENSSL_free(der);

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
