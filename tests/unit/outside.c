#include "tests/unit/outside.h"

#include <sys/statvfs.h>

#include "base/loop.h"

int64_t __wrap_clock_now_us(void);
int64_t __wrap_clock_thread_us(void);
int64_t __wrap_clock_wall_ms(void);
int __wrap_fsync(int fd);
void __wrap_log_line(const char *format, ...);
int __wrap_statvfs64(const char *path, struct statvfs *status);
void __wrap_work_submit(enum lane lane, struct job *job, job_handler *run, job_handler *done);

int64_t outside_free_disk_bytes = INT64_C(1) << 40;
bool outside_stalled[LANE_COUNT];

static int64_t now_ms = INT64_C(1700000000000);
static struct list lanes[LANE_COUNT];

int64_t __wrap_clock_now_us(void)
{
    return now_ms * 1000;
}

int64_t __wrap_clock_thread_us(void)
{
    return 0;
}

int64_t __wrap_clock_wall_ms(void)
{
    return now_ms;
}

int __wrap_fsync(int fd)
{
    return 0;
}

void __wrap_log_line(const char *format, ...)
{
}

void outside_pass_ms(int64_t duration_ms)
{
    now_ms += duration_ms;
}

int __wrap_statvfs64(const char *path, struct statvfs *status)
{
    *status = (struct statvfs){ .f_frsize = 1,
                                .f_bavail = (fsblkcnt_t)outside_free_disk_bytes,
                                .f_files = INT32_MAX,
                                .f_favail = INT32_MAX };
    return 0;
}

static struct list *jobs_of(enum lane lane)
{
    if (lanes[lane].next == NULL)
        list_init(&lanes[lane]);
    return &lanes[lane];
}

void __wrap_work_submit(enum lane lane, struct job *job, job_handler *run, job_handler *done)
{
    job->run = run;
    job->done = done;
    list_append(jobs_of(lane), &job->node);
}

bool outside_step_lane(enum lane lane)
{
    struct job *job = list_first(jobs_of(lane), struct job, node);
    if (job == NULL || outside_stalled[lane])
        return false;
    if (job->run != NULL) {
        job->run(job);
        job->run = NULL;
    } else {
        list_remove(&job->node);
        job->done(job);
    }
    return true;
}

static void do_nothing(struct timer *timer)
{
}

void outside_turn(void)
{
    static struct timer awake;
    timer_start(&awake, 0, do_nothing);
    loop_turn();
}
