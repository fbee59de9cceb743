#include "base/work.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/loop.h"

static const int lane_threads[LANE_COUNT] = {
    [LANE_FILES] = 8,         [LANE_SETUP] = 2,
    [LANE_JSON] = 1,          [LANE_STORE] = 1,
    [LANE_HISTORY] = 1,       [LANE_MEASURE] = 2,
    [LANE_MEASURE_LARGE] = 2, [LANE_SAVE] = 4,
    [LANE_CLEANUP] = 2,       [LANE_RESOLVE] = RESOLVE_THREADS,
    [LANE_WATCH] = 2,         [LANE_AUDIT] = 1,
};

struct queue {
    struct list jobs;
    pthread_cond_t filled;
};

static struct {
    pthread_mutex_t lock; /* Of `queues` and `finished`. */
    struct queue queues[LANE_COUNT];
    struct list finished;
    struct watch wakeup;
    size_t outstanding;
} work = { .lock = PTHREAD_MUTEX_INITIALIZER };

static _Thread_local bool is_loop;

/* With the lock held. */
static struct job *pop_job(struct list *jobs)
{
    struct job *job = CONTAINER_OF(jobs->next, struct job, node);
    list_remove(&job->node);
    return job;
}

static void put_job(struct list *jobs, struct job *job)
{
    pthread_mutex_lock(&work.lock);
    list_append(jobs, &job->node);
    pthread_mutex_unlock(&work.lock);
}

static _Noreturn void *worker_main(void *argument)
{
    struct queue *queue = argument;

    /* A worker that is woken must not displace the loop, which may have a reply half sent. */
    (void)pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){ 0 });
    for (;;) {
        pthread_mutex_lock(&work.lock);
        while (list_empty(&queue->jobs))
            pthread_cond_wait(&queue->filled, &work.lock);
        struct job *job = pop_job(&queue->jobs);
        pthread_mutex_unlock(&work.lock);

        job->run(job);
        put_job(&work.finished, job);
        eventfd_write(work.wakeup.fd, 1);
    }
}

static void on_finished(struct watch *watch, uint32_t events)
{
    eventfd_t count = 0;
    for (eventfd_read(watch->fd, &count); count > 0; count--) {
        pthread_mutex_lock(&work.lock);
        struct job *job = pop_job(&work.finished);
        pthread_mutex_unlock(&work.lock);
        work.outstanding -= job->awaited;
        job->done(job);
    }
}

void work_init(void)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        die("cannot create an eventfd: %m");
    is_loop = true;
    list_init(&work.finished);
    watch_start(&work.wakeup, fd, EPOLLIN, on_finished);

    for (int lane = 0; lane < LANE_COUNT; lane++) {
        struct queue *queue = &work.queues[lane];
        list_init(&queue->jobs);
        pthread_cond_init(&queue->filled, NULL);
        for (int i = 0; i < lane_threads[lane]; i++) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, worker_main, queue) != 0)
                die("cannot start a worker thread");
            pthread_detach(thread);
        }
    }
}

bool work_on_loop(void)
{
    return is_loop;
}

void work_submit(enum lane lane, struct job *job, job_handler *run, job_handler *done)
{
    job->run = run;
    job->done = done;
    job->awaited = lane != LANE_RESOLVE;
    work.outstanding += job->awaited;
    put_job(&work.queues[lane].jobs, job);
    pthread_cond_signal(&work.queues[lane].filled);
}

bool work_idle(void)
{
    return work.outstanding == 0;
}
