/* The file that the recorder writes, from its making to the outputs. */
#include "cli/output_options.h"

#include "cli/cli.h"
#include "cli/temporary.h"

#include <fcntl.h>
#include <sys/sendfile.h>

int outputs_begin_recording(struct outputs *outputs, const char **path, struct error *error)
{
	struct destination *destination = NULL;
	int result;

	/* What is to be redacted must not lie under the output's name even for a while. */
	for (size_t i = 0; i < outputs->files.count && !outputs->redact && !destination; i++) {
		struct output *output = &outputs->files.items[i];

		if (!output->format->write && destination_is_file(output->destination)) {
			outputs->live = output;
			destination = output->destination;
		}
	}
	if (!destination) {
		result = temporary_make(&outputs->temporary_folder, &outputs->recording, error);
		*path = outputs->recording;
		return result;
	}
	/* SQLite gives its -wal and -shm files the owner of this one. */
	result = destination_begin_recording(destination, error);
	if (result)
		return result;
	*path = outputs->recording = destination_path(destination);
	if (*path)
		return 0;
	destination_restore(destination);
	return error_no_memory(error);
}

void outputs_confirm_recording(struct outputs *outputs)
{
	if (outputs->live)
		destination_confirm(outputs->live->destination);
}

void outputs_abandon_recording(struct outputs *outputs)
{
	if (!outputs->recording)
		return;
	if (outputs->live)
		destination_restore(outputs->live->destination);
	else
		temporary_remove(outputs->temporary_folder);
	free(outputs->recording);
	outputs->recording = NULL;
}

/* The command may clean up its folder. The recording is then written anew, from a copy. */
static int rescue_recording(struct outputs *outputs, int fd, struct error *error)
{
	AUTO_CLOSE int copy = -1;
	ssize_t sent = 1;
	int result;

	cli_say("%s was removed or replaced while it was being recorded.",
		destination_name(outputs->live->destination));
	outputs->live = NULL;
	free(outputs->recording);
	outputs->recording = NULL;
	result = temporary_make(&outputs->temporary_folder, &outputs->recording, error);
	if (result || !outputs->recording)
		return result;
	copy = open(outputs->recording, O_WRONLY | O_CLOEXEC);
	while (copy >= 0 && sent > 0)
		sent = sendfile(copy, fd, NULL, 1 << 30);
	return sent ? error_system(error, -errno, "cannot write %s", outputs->recording) : 0;
}

bool outputs_finish_recording(struct outputs *outputs)
{
	int displaced =
		outputs->live ? destination_displaced_recording(outputs->live->destination) : -1;
	struct error error;
	bool done;

	if (displaced >= 0 && rescue_recording(outputs, displaced, &error)) {
		cli_say("%s", error.message);
		return false;
	}
	if (outputs->live) {
		char *readable = realpath(outputs->recording, NULL);

		if (readable) {
			free(outputs->recording);
			outputs->recording = readable;
		}
		outputs->live->size = file_size(outputs->recording);
		outputs->live->written = outputs->live->size;
	}
	done = outputs_write(outputs, &outputs->recording, 1);
	if (!outputs->live && done) {
		temporary_remove(outputs->temporary_folder);
	} else if (!outputs->live) {
		temporary_hand_over(outputs->temporary_folder, outputs->caller.uid,
				    outputs->caller.gid);
		cli_say("the recording is kept as %s.", outputs->recording);
	}
	return done;
}
