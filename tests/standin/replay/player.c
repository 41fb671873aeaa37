/* Plays a plan from tools/replay on the stand-in. The argument is the plan's descriptor. */
#include "base/clock.h"
#include "base/common.h"
#include "plan.h"

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/prctl.h>

/* The stand-in knows a graph by the address of its operations, so its launches share this room. */
struct graph {
	pthread_mutex_t lock;
	struct standin_operation *operations;
	size_t capacity;
};

struct player {
	struct plan plan;
	struct graph *graphs;
	pthread_barrier_t ready;
	uint64_t origin_ns;
};

struct lane {
	struct player *player;
	const struct plan_thread *thread;
	pthread_t handle;
};

static struct graph *make_graphs(const struct plan *plan)
{
	size_t calls = 0;

	for (size_t i = 0; i < plan->thread_count; i++)
		calls += plan->threads[i].count;

	struct graph *graphs = plan_allocate(calls + 1, sizeof(*graphs));

	for (size_t i = 0; i < plan->thread_count; i++)
		for (size_t j = 0; j < plan->threads[i].count; j++) {
			const struct plan_call *call = &plan->threads[i].calls[j];

			if (call->graph > calls)
				errx(1, "the plan names more graphs than it has calls");
			graphs[call->graph].capacity =
				MAX(graphs[call->graph].capacity, call->count);
		}
	for (size_t i = 1; i <= calls && graphs[i].capacity; i++) {
		pthread_mutex_init(&graphs[i].lock, NULL);
		graphs[i].operations =
			plan_allocate(graphs[i].capacity, sizeof(*graphs[i].operations));
	}
	return graphs;
}

static void wait_until(uint64_t time_ns)
{
	struct timespec time = { time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND };

	while (clock_read_ns(CLOCK_MONOTONIC) < time_ns)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

/* A thread that has fallen behind catches up, and CUPTI still reports the trace's own times. */
__attribute__((noipa)) static void replay_call(const struct player *player,
					       const struct plan_call *call)
{
	struct graph *graph = &player->graphs[call->graph];
	uint64_t entry_ns = player->origin_ns + call->start_ns;

	for (size_t i = 0; i < call->count; i++)
		call->operations[i].start_ns += player->origin_ns;
	wait_until(entry_ns);
	if (call->api == PLAN_UNLAUNCHED) {
		standin_run_unlaunched(call->operations, call->count);
		return;
	}
	if (call->graph) {
		pthread_mutex_lock(&graph->lock);
		memcpy(graph->operations, call->operations,
		       call->count * sizeof(*call->operations));
	}
	standin_pin_call(entry_ns, entry_ns + call->duration_ns);
	standin_launch(call->api, call->graph ? graph->operations : call->operations, call->count);
	if (call->graph)
		pthread_mutex_unlock(&graph->lock);
}

static void *replay_thread(void *argument)
{
	const struct lane *lane = argument;
	struct player *player = lane->player;

	if (*lane->thread->name)
		prctl(PR_SET_NAME, lane->thread->name);
	prctl(PR_SET_TIMERSLACK, 1);
	if (pthread_barrier_wait(&player->ready))
		player->origin_ns = clock_read_ns(CLOCK_MONOTONIC) + NS_PER_MS;
	pthread_barrier_wait(&player->ready);
	for (size_t i = 0; i < lane->thread->count; i++)
		replay_call(player, &lane->thread->calls[i]);
	return NULL;
}

static void play(struct player *player)
{
	size_t count = player->plan.thread_count;
	AUTO_FREE struct lane *lanes = plan_allocate(count, sizeof(*lanes));

	pthread_barrier_init(&player->ready, NULL, count);
	for (size_t i = 0; i < count; i++) {
		lanes[i] = (struct lane){ .player = player, .thread = &player->plan.threads[i] };
		errno = i ? pthread_create(&lanes[i].handle, NULL, replay_thread, &lanes[i]) : 0;
		if (errno)
			err(1, "cannot start thread %zu of %zu", i + 1, count);
	}
	if (count)
		replay_thread(&lanes[0]);
	for (size_t i = 1; i < count; i++)
		pthread_join(lanes[i].handle, NULL);
}

int main(int count, char **arguments)
{
	static struct player player;
	FILE *file = count == 2 ? fdopen(atoi(arguments[1]), "r") : NULL;

	if (!file)
		errx(2, "this is a part of tools/replay; run that");
	plan_read(&player.plan, file);
	fclose(file);
	player.graphs = make_graphs(&player.plan);
	for (uint32_t device = 0; device < STANDIN_DEVICES_MOST; device++)
		if (player.plan.devices[device])
			standin_name_device(device, player.plan.devices[device]);
	standin_init();
	play(&player);
	standin_synchronize();

	struct standin_counts counts = standin_counts();

	fprintf(stderr, "replay: played %" PRIu64 " operations, %" PRIu64 " ns in all\n",
		counts.produced_operations, counts.produced_ns);
	return 0;
}
