/*
 * Linux limits epoll watches for each user and not for each cgroup, so one session can take them
 * all, and then no connection can be accepted. Watches are kernel memory, which is counted for each
 * sandbox: when there are none left, the sandbox that holds the most of it is killed.
 */
#pragma once

void hoarding_start(void);
