/* A twin is a sleeping fork of the kernel. If the next cell kills the kernel, the twin carries on.
 */
#pragma once

/*
 * Makes one if it can, and takes the descriptor of its channel. Needs the GIL. Returns at once
 * in the kernel, and a second time in the twin if that is ever woken.
 */
void twin_fork(int channel_fd);
