#include <sys/param.h>

#include "server/http/multipart.h"
#include "tests/unit/test.h"

#define TYPE "multipart/form-data; boundary=B"
#define NAMED(parameters) "--B\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"
#define PART NAMED("name=a")
#define END "\r\n--B--"

/* Each part as [name|filename|data], and then any error. The body arrives `stride` at a time. */
static char *retell(const char *type, struct slice body, size_t stride)
{
    OWNED_BUFFER told = { 0 };
    struct multipart form;
    struct error err;
    struct slice input = { body.data, 0 }, data;
    enum multipart_step step =
        multipart_init(&form, type, &err) ? MULTIPART_MORE : MULTIPART_FAILED;
    while (step != MULTIPART_FAILED && (step != MULTIPART_MORE || body.length > 0)) {
        size_t more = step == MULTIPART_MORE ? MIN(stride, body.length) : 0;
        input.length += more;
        body = slice_from(body, more);
        step = multipart_read(&form, &input, &data, &err);
        if (step == MULTIPART_BEGIN)
            buffer_printf(&told, "[%s|%s|", form.name, form.filename != NULL ? form.filename : "-");
        else if (step == MULTIPART_DATA)
            buffer_add(&told, data);
        else if (step == MULTIPART_END)
            buffer_puts(&told, "]");
    }
    if (step == MULTIPART_FAILED || !multipart_check_whole(&form, &err))
        buffer_puts(&told, err.message);
    multipart_drop(&form);
    return buffer_take(&told);
}

static const char *const forms[][2] = {
    { "--B--", "" },
    { PART END, "[a|-|]" },
    { "preamble\r\n" PART "x" END "\r\nepilogue", "[a|-|x]" },
    { PART "x\r\n\r\n" NAMED("name=b") "\r\ny" END, "[a|-|x\r\n][b|-|\r\ny]" },
    { PART "--B\n--B--\r\n--Bx\r\n--B-\r\n--" END, "[a|-|--B\n--B--\r\n--Bx\r\n--B-\r\n--]" },
    { "--B \t\r\nX: y\r\ncontent-disposition:form-data;NAME=a\r\n\r\nx" END, "[a|-|x]" },
    { NAMED("filename=\"/d/é; name=b\"; name=\"a\"") END, "[a|/d/é; name=b|]" },
    { NAMED("name=a; filename=\"%22%0D%0A%20%2\"") END, "[a|\"\r\n%20%2|]" },
    { NAMED("name=a; filename=\"1\\\\2\\3\\\"4\"") END, "[a|1\\2\\3\"4|]" },
    { NAMED("name=a; filename=\"last\\\"") END, "[a|last\\|]" },
    { NAMED("name=a; filename=e; filename*=utf-8''%C3%A9") END, "[a|é|]" },
};

TEST_EACH(a_form_reads_the_same_however_it_arrives, LENGTH(forms))
{
    struct slice body = slice_of(forms[run][0]);
    for (size_t stride = 1; stride <= body.length; stride++) {
        OWNED_STRING told = retell(TYPE, body, stride);
        ck_assert_str_eq(told, forms[run][1]);
    }
}

static const char *const refusals[][2] = {
    { "", "lacks the boundary" },
    { "--B\nContent-Disposition: form-data; name=a\n\nx\n--B--", "CRLF" },
    { PART "x\r\n--B", "cut off" },
    { PART "x\r\n--B\r\n", "cut off" },
    { "--B\r\n\r\nx" END, "no Content-Disposition" },
    { "--B x\r\nContent-Disposition: form-data; name=a\r\n\r\n" END, "text after it" },
    { NAMED("name=a\r\nContent-Disposition: form-data; name=b") END, "two Content-Disposition" },
    { NAMED("name=a\r\nContent-Transfer-Encoding: base64") END, "bytes as they are" },
    { NAMED("name=a; filename*=UTF-8''%00") END, "`filename*` is malformed" },
};

TEST_EACH(a_bad_form_is_refused_with_the_cause, LENGTH(refusals))
{
    OWNED_STRING told = retell(TYPE, slice_of(refusals[run][0]), 7);
    assert_mentions(told, refusals[run][1]);
}

TEST(a_nul_cannot_cut_a_name_short)
{
    OWNED_STRING told = retell(TYPE, BYTES(NAMED("name=a; filename=\"x\0y\"") END), 7);
    assert_mentions(told, "NUL");
}

static const char *const framings[][3] = {
    { "", "\r\n" PART END, "does not begin" },
    { "--B\r\nX: ", "\r\nContent-Disposition: form-data; name=a\r\n\r\n" END, "too long" },
    { PART END, "", "goes on" },
};

TEST_EACH(what_is_not_data_is_bounded, LENGTH(framings))
{
    for (size_t extra = 0; extra <= 200; extra += 200) {
        OWNED_BUFFER body = { 0 };
        buffer_puts(&body, framings[run][0]);
        put_repeated(&body, 'x', MULTIPART_MAX_FRAMING_BYTES - 100 + extra);
        buffer_puts(&body, framings[run][1]);
        OWNED_STRING told = retell(TYPE, buffer_slice(&body), 4096);
        assert_mentions(told, extra == 0 ? "[a|-|]" : framings[run][2]);
    }
}

TEST(the_boundary_is_found_among_other_parameters)
{
    static const char type[] = "Multipart/Form-Data ; a=b; boundary=\"B\"; charset=utf-8";
    OWNED_STRING told = retell(type, slice_of(PART END), 7);
    OWNED_STRING refused = retell("multipart/form-data; boundary=", slice_of(PART END), 7);
    ck_assert_str_eq(told, "[a|-|]");
    assert_mentions(refused, "needs a `boundary`");
    ck_assert(multipart_is_form(type) && !multipart_is_form("text/plain") &&
              !multipart_is_form(NULL));
}
