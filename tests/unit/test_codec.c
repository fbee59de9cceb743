#include "server/api/render.h"
#include "server/limits/limits.h"
#include "server/session/codec.h"
#include "tests/unit/test.h"

/* A number, by its lowest byte. */
#define N(byte) byte "\0\0\0\0\0\0\0"

/* State folders hold bytes like these. They never change, and must always decode. */
// clang-format off
static const char version_1[] =
    N("\1") N("\2") "id"
    N("\1") N("\4") "make"                           /* A command. */
    N("\xc8")                                        /* max_output_chars */
    "\0\x40\x1e\x18\x24\x0a\x06\0"                   /* serial */
    N("\1") N("\7") N("\xfa") N("\3") N("\1")        /* status, count, duration, exit code, reset */
    N("\4") "Name" N("\0") N("\0")
    N("\2") "he" N("\5") N("\2") "il"
    N("\5") "trace" N("\0") N("\0")
    N("\1") N("\1") N("\5") "a.csv" N("\x09") N("\2") /* Incomplete artifacts: one, deleted. */
    N("\0") N("\6") N("\0")                          /* Dropped displays, and each stream's cut. */
    N("\0") N("\0") N("\4") "head"
    N("\0") N("\1") N("\4") "warn"
    N("\1") N("\0") N("\4") "tail"
    N("\2") N("\2") N("\7") "{\"k\":1}"              /* A result. */
    N("\x25") N("\x09") "text/html" N("\0") N("\4") "<br>"
    N("\1") N("\2") "42" N("\0") N("\0");

static const char version_2[] =
    N("\2") N("\2") "id" N("\0") N("\4") "code" N("\xc8") N("\1")
    N("\6") N("\7") N("\xfa") N("\0")                /* status, count, duration, exit code */
    N("\2") N("\6") "[\"db\"]"                       /* fate, lost */
    N("\0") N("\0") N("\0") N("\0") N("\0") N("\0") N("\0") N("\0") N("\0")
    N("\0") N("\0") N("\0") N("\0") N("\0");
// clang-format on

static void render(const struct execution *execution, struct buffer *out)
{
    char base_url[] = "http://localhost";
    render_execution(execution, &(struct view){ { .base_url = base_url }, "session", 0, true },
                     out);
}

TEST(the_bytes_of_version_1_keep_their_meaning)
{
    static const char *const expected[] = {
        "\"id\":\"id\"",
        "\"kind\":\"command\",\"status\":\"error\",\"created_at\":\"2023-11-14T22:13:20",
        "\"duration_ms\":0.250,\"execution_count\":7,\"exit_code\":2,\"command\":\"make\"",
        "\"stdout\":\"head\\n[... 6 characters cut ...]\\ntail\",\"stderr\":\"warn\"",
        "\"result\":\"42\"",
        "\"name\":\"Name\",\"message\":\"he\\n[... 5 characters cut ...]\\nil\"",
        "\"traceback\":\"trace\"",
        "\"text/html\":\"<br>\"",
        "\"metadata\":{\"k\":1}",
        "\"path\":\"a.csv\",\"size\":9,",
        "\"change\":\"deleted\"",
        "\"artifacts_truncated\":true,\"kernel_state\":\"reset\"",
    };
    struct execution *execution = codec_decode(BYTES(version_1));
    ck_assert(execution != NULL);
    OWNED_BUFFER reply = { 0 };
    render(execution, &reply);
    for (size_t i = 0; i < LENGTH(expected); i++)
        assert_mentions(buffer_slice(&reply).data, expected[i]);
    execution_unref(execution);
}

TEST(the_bytes_of_version_2_keep_their_meaning)
{
    struct execution *execution = codec_decode(BYTES(version_2));
    ck_assert(execution != NULL);
    OWNED_BUFFER reply = { 0 };
    render(execution, &reply);
    assert_mentions(buffer_slice(&reply).data,
                    "\"kernel_state\":\"rolled_back\",\"lost_variables\":[\"db\"]");
    execution_unref(execution);
}

TEST(stored_enums_keep_their_numbers)
{
    ck_assert(STATUS_OK == 0 && STATUS_TIMEOUT == 2 && STATUS_INTERRUPTED == 3);
    ck_assert(STATUS_OUT_OF_MEMORY == 4 && STATUS_OUT_OF_DISK == 5 && STATUS_CRASHED == 6);
    ck_assert(EXECUTION_CELL == 0 && DISPLAY_DATA == 0 && DISPLAY_UPDATE == 1);
    ck_assert(CHANGE_CREATED == 0 && CHANGE_MODIFIED == 1);
    ck_assert(FATE_KEPT == 0 && FATE_RESTORED == 1 && FATE_RESTORED_EARLIER == 3 &&
              FATE_RESET == 4);
}

TEST(another_version_a_cut_or_a_stray_byte_is_refused)
{
    OWNED_BUFFER bytes = { 0 };
    buffer_add(&bytes, BYTES(version_1));
    buffer_puts(&bytes, "x");
    ck_assert(codec_decode(buffer_slice(&bytes)) == NULL);
    ck_assert(codec_decode((struct slice){ version_1, sizeof version_1 - 2 }) == NULL);
    ck_assert(codec_decode(slice_of("")) == NULL);

    OWNED_BUFFER other = { 0 };
    wire_put_number(&other, 1000);
    buffer_add(&other, slice_from(BYTES(version_1), sizeof(uint64_t)));
    ck_assert(codec_decode(buffer_slice(&other)) == NULL);
}

static void take_random_message(struct execution *execution)
{
    OWNED_BUFFER text = { 0 };
    OWNED_BUFFER fields = { 0 };
    random_text(&text, random_below(60));
    buffer_puts(&text, random_below(5) == 0 ? "\r" : "");
    enum message_type type = random_below(4) > 0 ? MESSAGE_TEXT : MESSAGE_DISPLAY;
    if (type == MESSAGE_TEXT) {
        wire_put_number(&fields, random_below(TEXT_STREAM_COUNT));
        wire_put_number(&fields, random_below(30) == 0 ? 1000 : 0);
        wire_put_bytes(&fields, buffer_slice(&text));
    } else {
        wire_put_number(&fields, random_below(DISPLAY_KIND_COUNT));
        wire_put_bytes(&fields, slice_of(random_below(2) == 0 ? "shared" : ""));
        wire_put_bytes(&fields, slice_of("{\"width\":1}"));
        for (int part = 0; part < 2; part++) {
            wire_put_bytes(&fields, slice_of(part == 0 ? "text/plain" : "text/html"));
            wire_put_number(&fields, false);
            wire_put_clipped(&fields, buffer_slice(&text), KIB);
        }
    }
    ck_assert(execution_take(execution, type, &(struct wire){ .rest = buffer_slice(&fields) }));
}

static struct execution *random_execution(void)
{
    struct error err;
    limits.kept_output_bytes = 16;
    limits.max_displays = 5;
    limits.max_cell_display_bytes = 200 + (int64_t)random_below(2000);
    const struct execution_request request = { .code = BYTES("code\0é"),
                                               .max_output_chars = 1 + random_below(300) };
    struct execution *execution = execution_new(&request, &err);
    execution->status = STATUS_RUNNING;
    execution->count = 1 + random_below(1000);
    for (size_t left = random_below(40); left > 0; left--)
        take_random_message(execution);
    return execution;
}

TEST_EACH(a_copy_gives_the_same_reply_as_its_original, 4)
{
    random_seed(run);
    for (int i = 0; i < 100; i++) {
        struct execution *original = random_execution();
        struct execution *copy = codec_snapshot(original);
        ck_assert(copy != NULL && copy != original);
        OWNED_BUFFER expected = { 0 };
        OWNED_BUFFER reply = { 0 };
        render(original, &expected);
        render(copy, &reply);
        ck_assert_msg(slice_equal(buffer_slice(&reply), buffer_slice(&expected)),
                      "%.1500s\nis not\n%.1500s", buffer_slice(&reply).data,
                      buffer_slice(&expected).data);
        execution_unref(original);
        execution_unref(copy);
    }
}

TEST(a_lean_copy_keeps_plain_text_alone)
{
    struct execution *original = codec_decode(BYTES(version_1));
    OWNED_BUFFER bytes = { 0 };
    codec_encode(original, true, &bytes);
    struct execution *copy = codec_decode(buffer_slice(&bytes));
    OWNED_BUFFER reply = { 0 };
    render(copy, &reply);
    assert_mentions(buffer_slice(&reply).data, "\"text/plain\":\"42\"");
    ck_assert(strstr(buffer_slice(&reply).data, "text/html") == NULL);
    execution_unref(original);
    execution_unref(copy);
}
