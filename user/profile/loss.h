/* Every way in which a profile can fall short. Recordings store a cause by its name. */
#pragma once

enum loss_kind {
	LOST_SAMPLES,  /* missing from the totals */
	LOST_STACKS,   /* in the totals, under [truncated] */
	LOST_NAMES,    /* in the totals, shown as addresses */
	LOST_TRACKING, /* knowledge of processes and their mappings */
	LOST_GPU,
	LOST_PYTHON, /* in the totals, with less of Python than the thread had */
	LOST_WAITS,  /* missing from the totals of waits */
};

enum loss_cause {
	LOSS_RING_FULL,
	LOSS_QUEUE_FULL,
	LOSS_THROTTLED,
	LOSS_CPU_UNWATCHED,
	LOSS_NO_MEMORY,
	LOSS_NOT_STORED,
	LOSS_WORKER_RESTART,

	LOSS_STACK_SHRUNK,
	LOSS_STACK_TOO_LARGE,
	LOSS_STACK_TOO_DEEP,
	LOSS_STACK_UNREADABLE,
	LOSS_STACK_ELSEWHERE,
	LOSS_STACK_NO_MAPPING,
	LOSS_STACK_NO_FILE,
	LOSS_STACK_NO_RULE,
	LOSS_STACK_TOO_COSTLY,
	LOSS_STACK_BAD_RULE,
	LOSS_STACK_32_BIT,
	LOSS_STACK_PYTHON_TOO_DEEP,

	LOSS_NAME_NO_SYMBOL,
	LOSS_NAME_NO_FILE,
	LOSS_NAME_KERNEL,
	LOSS_NAME_JIT,
	LOSS_NAME_HURRIED,
	LOSS_NAME_INLINED,

	LOSS_PYTHON_EARLY,
	LOSS_PYTHON_NO_ROOM,
	LOSS_PYTHON_NO_STATE,
	LOSS_PYTHON_UNREADABLE,
	LOSS_PYTHON_NAME,
	LOSS_PYTHON_LINE,

	LOSS_WAIT_RING_FULL,
	LOSS_WAIT_QUEUE_FULL,
	LOSS_WAIT_MAP_FULL,
	LOSS_WAIT_UNLISTED,
	LOSS_WAIT_NO_STACK,

	LOSS_TASK_EVENT,
	LOSS_TASK_MAP_FULL,
	LOSS_SIDE_BAND,
	LOSS_FILE_CHANGED,
	LOSS_FILE_SET_ASIDE,

	LOSS_GPU_BATCH_DROPPED,
	LOSS_GPU_BATCH_UNREADABLE,
	LOSS_GPU_LAUNCH_STACK,
	LOSS_GPU_BATCH_MALFORMED,
	LOSS_GPU_LAST_BATCH,
	LOSS_GPU_MISSED,
	LOSS_GPU_MISSED_NS,
	LOSS_GPU_DROPPED,
	LOSS_GPU_FOREIGN_BUFFER,
	LOSS_GPU_BROKEN_BUFFER,
	LOSS_GPU_NO_LAUNCH,
	LOSS_GPU_NO_WORK,
	LOSS_GPU_UNTIMED,
	LOSS_GPU_MISPLACED,
	LOSS_GPU_NAME,
	LOSS_GPU_RANGE,

	LOSS_CAUSES
};

struct loss_description {
	enum loss_kind kind;
	const char *name;
	const char *text; /* follows the count: "12 samples were dropped because ..." */
};

const struct loss_description *loss_describe(enum loss_cause cause);
