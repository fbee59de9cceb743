#include "server/store/digest.h"

#include <nettle/sha2.h>

#include "base/hex.h"

void digest_hex(struct slice bytes, char out[DIGEST_HEX_DIGITS + 1])
{
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    sha256_update(&context, bytes.length, (const uint8_t *)bytes.data);
    sha256_digest(&context, sizeof digest, digest);
    hex_encode(out, digest, sizeof digest);
}
