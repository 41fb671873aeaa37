/* The process that fleet.c starts: a thread for each server, and one for /metrics and /healthz. */
#pragma once

#include "agent/fleet.h"

struct fleet_service;

/* Opens what needs a privilege, gives the privileges up, and starts the threads. */
int fleet_service_new(const struct fleet_job *job, pid_t agent, int stop_fd,
		      struct fleet_service **service, struct error *error);

/* Returns once `stop_fd` is readable and the last pushes are over. */
void fleet_service_run(struct fleet_service *service);
void fleet_service_free(struct fleet_service *service);
