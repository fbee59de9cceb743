/* Progress bars: text that follows a carriage return, on the same line, replaces that line. */
#pragma once

#include "base/buffer.h"

/*
 * Takes the next piece off *text: up to and with a run of carriage returns, or all that is left.
 * It may pass over pieces that the next would replace.
 * `*erases` says that the line so far is to be dropped before the piece is added. `*returned`
 * carries from one call to the next whether the text so far ends in a carriage return.
 */
struct slice overwrite_next(struct slice *text, bool *returned, bool *erases);

/* Whether its last line moves the cursor up, as a bar beneath another does. */
bool overwrite_moves_up(struct slice text);

/* Drops the last line, and those that it moves up to. False if all of it went. */
bool overwrite_erase(struct buffer *buffer);
