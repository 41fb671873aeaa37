/* Makes a profile fit to hand to strangers. */
#pragma once

#include "profile/profile.h"

/* Leaves out arguments, directories and user names, and numbers hosts. False if memory runs out. */
bool profile_redact(struct profile *profile);

/* Skips the host's name with which PyTorch begins a trace's, in a text that starts with one. */
const char *redact_file_name(const char *text);
