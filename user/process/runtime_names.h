/* How each runtime spells a container's names in its state. */
#pragma once

#include "process/state_files.h"

/* Fills in the names of the container `draft->id`. False if no runtime has it. */
bool runtime_names_read(int host_root, struct container_draft *draft);

/* Takes what one label or annotation says, if anything. */
void runtime_names_take(struct container_draft *draft, const char *key, const char *value);
void runtime_names_take_all(struct container_draft *draft, yajl_val object);
