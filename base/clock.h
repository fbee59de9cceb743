#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { CLOCK_TEXT_BYTES = 40 };

/* Monotonic: for deadlines and durations. */
int64_t clock_now_us(void);

/* The processor time that this thread has used. */
int64_t clock_thread_us(void);

/* Since the epoch: for what users see and what is stored. */
int64_t clock_wall_ms(void);

/* RFC 3339, in UTC. */
void clock_format(int64_t wall_ms, char out[CLOCK_TEXT_BYTES]);

/* RFC 3339, in any zone. */
bool clock_parse(const char *text, int64_t *wall_ms);

void clock_sleep_ms(int duration_ms);

static inline int64_t timespec_ms(struct timespec time)
{
    /* Sessions set their files' times, to anything. */
    const int64_t most_s = INT64_MAX / 1000 - 1;
    int64_t seconds = time.tv_sec < 0 ? 0 : time.tv_sec > most_s ? most_s : time.tv_sec;
    return seconds * 1000 + time.tv_nsec / 1000000;
}
