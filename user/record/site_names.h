/* Names the addresses in files, each once. It belongs to the storing thread. */
#pragma once

#include "binary/site.h"
#include "profile/writer.h"
#include "record/debug_loader.h"

struct site_names;

struct site_name {
	uint8_t count;
	bool interprets;   /* it stands for a JavaScript function that has no frame of its own */
	bool unnamed;	   /* its function is shown as an address */
	bool hurried;	   /* its debug information was still being read */
	uint32_t frames[]; /* the function, then those inlined into it */
};

struct site_names *site_names_new(struct profile_writer *writer,
				  const struct debug_options *options);
void site_names_free(struct site_names *names);

/* `root` is that of a process that maps the site. NULL only if memory runs out. */
const struct site_name *site_names_get(struct site_names *names, struct site *site, int root);

/* Frees the binary. */
void site_names_retire(struct site_names *names, struct binary *binary);

/* The writer's file is about to end: mends what names it can, and forgets every ID. */
void site_names_settle(struct site_names *names);
