#include "base/clock.h"

#include <stdio.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t clock_thread_us(void)
{
    return read_us(CLOCK_THREAD_CPUTIME_ID);
}

int64_t clock_wall_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_ms(now);
}

void clock_format(int64_t wall_ms, char out[CLOCK_TEXT_BYTES])
{
    /* RFC 3339 has only four digits for the year. */
    const int64_t last_ms = INT64_C(253402300799999);
    if (wall_ms < 0 || wall_ms > last_ms)
        wall_ms = wall_ms < 0 ? 0 : last_ms;

    time_t seconds = wall_ms / 1000;
    struct tm parts;
    size_t length = strftime(out, CLOCK_TEXT_BYTES, "%FT%T", gmtime_r(&seconds, &parts));
    snprintf(out + length, CLOCK_TEXT_BYTES - length, ".%03dZ", (int)(wall_ms % 1000));
}

bool clock_parse(const char *text, int64_t *wall_ms)
{
    struct tm parts = { 0 };
    int64_t fraction_ms = 0;
    const char *at = strptime(text, "%FT%T", &parts);
    if (at != NULL && *at == '.')
        for (int64_t weight = 100; *++at >= '0' && *at <= '9'; weight /= 10)
            fraction_ms += (*at - '0') * weight;
    if (at == NULL || (at = strptime(at, "%z", &parts)) == NULL || *at != '\0')
        return false;
    int64_t offset_s = parts.tm_gmtoff; /* timegm clears it. */
    *wall_ms = (timegm(&parts) - offset_s) * 1000 + fraction_ms;
    return true;
}

void clock_sleep_ms(int duration_ms)
{
    struct timespec duration = { duration_ms / 1000, duration_ms % 1000 * 1000000L };
    nanosleep(&duration, NULL);
}
