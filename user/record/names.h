/* Gives addresses their names, as frames of a recording. It belongs to the storing thread. */
#pragma once

#include "profile/writer.h"
#include "record/message.h"

struct names;

struct names *names_new(struct profile_writer *writer);
void names_free(struct names *names);

/* Each returns a frame, and counts a loss if it has no proper name. */
uint32_t names_user_frame(struct names *names, const struct unwind_frame *frame);
uint32_t names_kernel_frame(struct names *names, uint64_t address);

/* Names the site without counting anything, and says whether its file has a symbol for it. */
bool names_site_has_symbol(struct names *names, struct site *site);

/* Frees the binary. */
void names_retire(struct names *names, struct binary *binary);

void names_announce_kernel_code(struct names *names, const struct symbol_message *message);

/* Call about once a second. */
void names_check_kernel(struct names *names);
