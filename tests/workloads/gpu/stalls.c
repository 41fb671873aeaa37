/*
 * Training loops that each keep the device idle in one known way: gpu-stalls SCENE STEPS. Each also
 * spends a little time in `augment`. It prints the nanoseconds that it lost to its stall.
 */
#include "../spin.h"
#include "standin.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	STALL_MS = 100,
	RANKS = 3,
	SLOW_RANK = 1,
	STEPS_MOST = 1000,
};

#define MS 1000000ull

static const struct standin_operation layer = { .name = "layer", .duration_ns = 20000 };
static uint64_t stalled_ns;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, given;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * MS + now.tv_nsec;
}

FRAME static void augment(void)
{
	spin(1);
}

FRAME static void train(long steps, void (*stall)(void))
{
	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &layer, 1);
	while (steps--) {
		uint64_t start_ns;

		augment();
		start_ns = now_ns();
		stall();
		stalled_ns += now_ns() - start_ns;
		standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &layer, 1);
	}
}

FRAME static void preprocess(void)
{
	spin(STALL_MS);
}

/* Far briefer than the time between two samples. */
FRAME static void tokenize(void)
{
	for (uint64_t end_ns = now_ns() + 300000; now_ns() < end_ns;)
		work(1000);
}

FRAME static void nap(void)
{
	usleep(STALL_MS * 1000);
}

static void *hold_lock(void *unused)
{
	while (!sem_wait(&asked)) {
		pthread_mutex_lock(&lock);
		sem_post(&given);
		usleep(STALL_MS * 1000);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

FRAME static void take_lock(void)
{
	sem_post(&asked);
	sem_wait(&given);
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

FRAME static void *decode_batches(void *unused)
{
	while (!sem_wait(&asked)) {
		spin(STALL_MS);
		sem_post(&given);
	}
	return unused;
}

FRAME static void next_batch(void)
{
	sem_post(&asked);
	sem_wait(&given);
}

static void start_helper(void *(*help)(void *))
{
	pthread_t thread;

	if (sem_init(&asked, 0, 0) || sem_init(&given, 0, 0) ||
	    pthread_create(&thread, NULL, help, NULL))
		errx(1, "cannot start a thread");
}

static void with_preprocessing(long steps)
{
	train(steps, preprocess);
}

static void with_brief_gaps(long steps)
{
	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &layer, 1);
	for (long i = 0; i < 100 * steps; i++) {
		uint64_t start_ns = now_ns();
		struct standin_operation blip = { .name = "blip", .duration_ns = 1000 };

		tokenize();
		stalled_ns += now_ns() - start_ns;
		standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &blip, 1);
	}
}

static void with_sleep(long steps)
{
	train(steps, nap);
}

static void with_lock(long steps)
{
	start_helper(hold_lock);
	train(steps, take_lock);
}

static void with_loader(long steps)
{
	start_helper(decode_batches);
	train(steps, next_batch);
}

/* The driver stages pageable memory inside the call, before the device has anything to do. */
FRAME static void upload(void)
{
	const struct standin_operation copy = { .kind = STANDIN_COPY,
						.bytes = 1 << 20,
						.duration_ns = 50000,
						.start_ns = now_ns() + STALL_MS * MS };

	standin_launch(STANDIN_CUDA_MEMCPY, &copy, 1);
}

static void with_copy(long steps)
{
	train(steps, upload);
}

struct job {
	pthread_barrier_t barrier;
	long steps;
	uint64_t joined_ns[STEPS_MOST][RANKS];
};

/* A collective runs from its launch until the last rank has joined. Only then is that known. */
FRAME static void all_reduce(struct job *job, long step, int rank)
{
	struct standin_operation collective = { .name = "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
						.stream = 20 };
	uint64_t last_ns = 0;

	collective.start_ns = job->joined_ns[step][rank] = now_ns();
	pthread_barrier_wait(&job->barrier);
	for (int other = 0; other < RANKS; other++)
		if (job->joined_ns[step][other] > last_ns)
			last_ns = job->joined_ns[step][other];
	collective.duration_ns = last_ns - collective.start_ns + 10000;
	standin_pin_call(collective.start_ns - 2000, collective.start_ns - 1000);
	standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &collective, 1);
}

static void as_rank(long fd)
{
	struct job *job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int rank = atoi(getenv("RANK") ?: "0");
	char modes[32];

	snprintf(modes, sizeof(modes), "devices=1,first_gpu=%d", rank);
	standin_set(modes);
	standin_init();
	pthread_barrier_wait(&job->barrier);
	for (long step = 0; step < job->steps; step++) {
		if (rank == SLOW_RANK)
			train(1, preprocess);
		else
			standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &layer, 1);
		all_reduce(job, step, rank);
	}
}

static void with_ranks(long steps)
{
	int fd = memfd_create("job", 0), status;
	pthread_barrierattr_t shared;
	char rank_text[16], fd_text[16];
	struct job *job;

	if (steps > STEPS_MOST || fd < 0 || ftruncate(fd, sizeof(*job)))
		errx(1, "cannot set the job up");
	job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	job->steps = steps;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, RANKS);
	snprintf(fd_text, sizeof(fd_text), "%d", fd);
	for (int rank = 0; rank < RANKS; rank++) {
		snprintf(rank_text, sizeof(rank_text), "%d", rank);
		setenv("RANK", rank_text, 1);
		if (!fork()) {
			execl(program_invocation_name, program_invocation_name, "rank", fd_text,
			      NULL);
			err(1, "cannot start a rank");
		}
	}
	while (wait(&status) > 0)
		if (status)
			errx(1, "a rank failed");
	exit(0);
}

/* Among many quick launches of one kernel, a few block, as on a lock of the driver's. */
static void with_blocked_launches(long steps)
{
	for (long i = 0; i < 200 * steps; i++) {
		struct standin_operation work = layer;
		uint64_t start_ns = now_ns();

		if (i % 200 == 199) {
			nap();
			standin_pin_call(start_ns, now_ns());
			stalled_ns += now_ns() - start_ns;
		}
		work.duration_ns = 100;
		standin_launch(STANDIN_CUDA_LAUNCH_KERNEL, &work, 1);
	}
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "preprocess", with_preprocessing },
		{ "brief", with_brief_gaps },
		{ "sleep", with_sleep },
		{ "lock", with_lock },
		{ "loader", with_loader },
		{ "copy", with_copy },
		{ "blocked", with_blocked_launches },
		{ "ranks", with_ranks },
		{ "rank", as_rank },
		{ 0 },
	};
	int status = play_scene(scenes, argc, argv);

	standin_synchronize();
	if (stalled_ns)
		printf("%lu\n", stalled_ns);
	return status;
}
