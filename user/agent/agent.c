#include "agent/agent.h"

#include "agent/history.h"
#include "base/clock.h"

int agent_record(const struct agent_job *job, struct error *error)
{
	struct recorder_options options = job->recorder;
	int64_t now_ns = (int64_t)clock_read_ns(CLOCK_REALTIME);
	struct history_list list = { 0 };
	struct recorder *recorder;
	struct history_file file;
	char path[128];
	int result = history_list(job->folder, &list);

	file = history_name(list.files.count ? list.files.items[list.files.count - 1].sequence + 1
					     : 1,
			    now_ns, now_ns + (int64_t)job->rotate_ns);
	free(list.files.items);
	if (result < 0)
		return error_system(error, result, "cannot list %s", job->folder_path);
	snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", job->folder, file.name);
	options.path = path;
	if ((result = recorder_new(&options, &recorder, error)))
		return result;
	job->status->sequence = file.sequence;
	while (recorder_step(recorder, job->stop_fd))
		job->status->stored_ns = job->status->alive_ns = clock_read_ns(CLOCK_MONOTONIC);
	result = recorder_finish(recorder, error);
	recorder_free(recorder);
	return result;
}
