/* The layout of a recording, shared by its writer and its reader. See docs/recording.md. */
#pragma once

#include "profile/loss.h"

#define SCHEMA_APPLICATION_ID 0x53746b46 /* "StkF" */

/* Rises only when an older reader would misread a file. New tables and columns do not raise it. */
#define SCHEMA_VERSION 1

/* The longest text that a recording holds, in bytes. */
#define SCHEMA_TEXT_LIMIT 65536

/* The statements that create the tables and views. */
extern const char schema_tables[], schema_views[];

/* The word that is stored for a kind of loss. */
const char *schema_loss_kind(enum loss_kind kind);
