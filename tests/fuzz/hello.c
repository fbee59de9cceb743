/* A client's first bytes. They suit one destination at most, and more bytes change no verdict. */
#include "server/egress/hello.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(struct slice input)
{
    static const struct destination destinations[] = {
        { .host = "a.test" },
        { .host = "b.test" },
        { .host = "192.0.2.1", .is_address = true },
    };
    int matches = 0;
    for (size_t i = 0; i < LENGTH(destinations); i++) {
        enum hello_verdict verdict = hello_judge(input, &destinations[i]);
        enum hello_verdict early =
            hello_judge((struct slice){ input.data, input.length / 2 }, &destinations[i]);
        require(early == HELLO_INCOMPLETE || early == verdict);
        matches += verdict == HELLO_MATCHES;
    }
    require(matches <= 1);
}
