/* How the recorder tells the user something at once. Either of its threads may speak. */
#pragma once

struct voice {
	void (*say)(void *context, const char *message);
	void *context;
};
