/* Joining launches, stacks and operations. */
#include "gpu/launches.h"
#include "session_fixture.h"

#define JOINED                                                                                     \
	"SELECT o.duration_ns, l.correlation FROM operations o LEFT JOIN launches l ON l.id = "    \
	"o.launch ORDER BY 1"

SESSION_TEST(operation_gets_its_launch_stack_and_device)
{
	gpu_session_add_stack(f->session, f->now_ns, 9, 55, 66);
	begin(f);
	add_launch(f, 9, BATCH_STACK_TAKEN | BATCH_OF_KERNEL);
	add_operation(f, 9, 400)->stream = 3;
	deliver(f);
	assert_rows(f,
		    "SELECT name, kind, offset_ns, duration_ns, stream, launch_offset_ns, stack, "
		    "probability, device_name, device_uuid FROM gpu_operations",
		    "gemm,kernel,-1000000,400,3,-2000000,66,0.25,Test GPU,"
		    "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f");
	assert_rows(f, "SELECT thread, duration_ns, class FROM launches", "55,3000,5");
	assert_losses(f, "");
}

SESSION_TEST(launch_without_a_stack_keeps_its_thread_and_ranges)
{
	gpu_session_add_stack(f->session, f->now_ns, 1, 55, 66);
	begin(f);
	add_text(f, BATCH_RANGES, 2, "step|forward");
	add_launch(f, 1, 0);
	add_number(f, BATCH_THREAD, 8);
	add_launch(f, 2, 0);
	deliver(f);
	assert_rows(f, "SELECT thread, stack, ranges > 0 FROM launches", "1007,0,1;1008,0,0");
	assert_rows(f, "SELECT name FROM stack_frames WHERE kind = 'range' ORDER BY depth",
		    "forward;step");
}

SESSION_TEST(operation_waits_for_a_later_launch_and_device)
{
	add_text(f, BATCH_NAME, 0, "early");
	add_operation(f, 9, 400);
	deliver(f);
	add_launch(f, 9, 0);
	deliver(f);
	pass(f, 1);
	add_device(f);
	deliver(f);
	assert_rows(f, "SELECT launch, device_name FROM gpu_operations", "1,Test GPU");
	assert_losses(f, "");
}

SESSION_TEST(work_with_no_launch_or_device_is_kept_and_counted)
{
	add_text(f, BATCH_NAME, 0, "orphan");
	add_launch(f, 0, 0);
	add_operation(f, 9, 400);
	add_operation(f, 0, 500)->device = 999;
	deliver(f);
	pass(f, 3);
	assert_rows(f,
		    "SELECT duration_ns, launch, thread, uuid FROM operations JOIN devices d ON "
		    "d.id = device",
		    "400,0,1000,unknown-42-0;500,0,1000,unknown-42-64");
	assert_losses(f, "gpu_no_launch,2");
}

SESSION_TEST(nested_and_outer_ids_lead_to_the_launch)
{
	begin(f);
	add_launch(f, 1, BATCH_OF_KERNEL);
	add_number(f, BATCH_ALIAS, 2);
	add_launch(f, 3, 0);
	deliver(f);
	pass(f, 60);
	begin(f);
	add_operation(f, 2, 10);
	add_operation(f, 4, 20)->outer_correlation = 3;
	deliver(f);
	gpu_session_finish(f->session, f->now_ns, false);
	assert_rows(f, JOINED, "10,1;20,3");
	assert_losses(f, "");
}

SESSION_TEST(graph_outlasts_its_first_match_but_not_for_ever)
{
	begin(f);
	add_launch(f, 1, BATCH_OF_GRAPH);
	for (int i = 1; i <= 3; i++) {
		add_operation(f, 1, i);
		deliver(f);
		pass(f, 400);
		begin(f);
	}
	finish(f);
	assert_rows(f, JOINED, "1,1;2,1;3,");
}

SESSION_TEST(reused_id_means_the_newest_launch)
{
	for (int round = 1; round <= 2; round++) {
		begin(f);
		add_launch(f, UINT32_MAX, BATCH_OF_GRAPH);
		add_operation(f, UINT32_MAX, round);
		deliver(f);
		pass(f, 3);
	}
	begin(f);
	add_operation(f, UINT32_MAX, 3);
	deliver(f);
	assert_rows(f, "SELECT launch FROM operations", "1;2;2");
}

SESSION_TEST(long_kernel_survives_a_flood_of_short_ones)
{
	uint32_t id = 1;

	begin(f);
	add_launch(f, id, BATCH_OF_KERNEL);
	while (id < LAUNCHES_RECENT_MOST + LAUNCHES_AWAITED_MOST + 1000) {
		for (int i = 0; i < 500; i++) {
			add_launch(f, ++id, BATCH_OF_KERNEL);
			add_operation(f, id, 1);
		}
		deliver(f);
		begin(f);
	}
	add_operation(f, 1, 999);
	deliver(f);
	finish(f);
	assert_rows(f, "SELECT launch FROM operations WHERE duration_ns = 999", "1");
	assert_losses(f, "");
}

SESSION_TEST(duplicates_are_dropped)
{
	size_t size;

	begin(f);
	add_launch(f, 1, BATCH_STACK_TAKEN);
	add_operation(f, 1, 10);
	size = seal(f);
	for (int i = 0; i < 2; i++)
		gpu_session_add_stack(f->session, f->now_ns, 1, 55, 66);
	for (int i = 0; i < 2; i++)
		gpu_session_add_batch(f->session, f->now_ns, f->bytes, size);
	finish(f);
	assert_rows(f, "SELECT duration_ns, stack FROM gpu_operations", "10,66");
	assert_losses(f, "");
}

SESSION_TEST(gaps_are_measured_from_the_first_batch_seen)
{
	f->header.sequence = 70;
	f->header.totals = f->sent = (struct batch_totals){ 1000, 5000, 9, 9, 9, 9 };
	deliver(f);
	begin(f);
	add_operation(f, 0, 30);
	add_operation(f, 0, 40);
	seal(f);
	f->header.totals.dropped_operations += 1;
	f->header.totals.foreign_buffers += 2;
	f->header.totals.broken_buffers += 3;
	f->header.totals.dropped_ranges += 4;
	deliver(f);
	deliver(f);
	assert_losses(f, "gpu_broken_buffer,3;gpu_dropped,1;gpu_foreign_buffer,2;gpu_missed,2;"
			 "gpu_missed_ns,70;gpu_range,4");
}

SESSION_TEST(stack_serves_when_its_launch_record_was_lost)
{
	gpu_session_add_stack(f->session, f->now_ns, 9, 55, 66);
	begin(f);
	add_operation(f, 9, 10);
	add_operation(f, 9, 20);
	deliver(f);
	finish(f);
	assert_rows(f, "SELECT launch, stack, probability FROM gpu_operations",
		    "1,66,1.0;1,66,1.0");
}

SESSION_TEST(impossible_times_are_counted_and_the_work_kept)
{
	struct batch_operation *elsewhere;

	begin(f);
	add_launch(f, 1, 0);
	add_operation(f, 1, 10)->start_ns = 0;
	add_operation(f, 1, 10)->end_ns = 0;
	add_operation(f, 1, 10)->end_ns -= 11;
	add_operation(f, 1, 10)->end_ns = UINT64_MAX;
	elsewhere = add_operation(f, 1, 10);
	elsewhere->start_ns = 5;
	elsewhere->end_ns = 15;
	deliver(f);
	assert_rows(f, "SELECT offset_ns, duration_ns FROM gpu_operations",
		    "0,0;-1000000,0;-1000000,0;-1000000,0;-10,10");
	assert_losses(f, "gpu_misplaced,1;gpu_untimed,4");
}

SESSION_TEST(end_without_the_last_batch_is_counted)
{
	begin(f);
	add_launch(f, 1, BATCH_OF_KERNEL);
	add_launch(f, 2, 0);
	deliver(f);
	gpu_session_finish(f->session, f->now_ns, true);
	assert_losses(f, "gpu_last_batch,1;gpu_no_work,1");
	assert_int_equal(f->warnings, 0);
}

SESSION_TEST(orderly_exit_loses_nothing)
{
	f->header.flags = BATCH_EXITING;
	deliver(f);
	gpu_session_finish(f->session, f->now_ns, true);
	assert_losses(f, "");
}

SESSION_TEST(refusal_is_told_once_and_as_plain_text)
{
	for (int i = 0; i < 3; i++) {
		add_text(f, BATCH_STATUS, BATCH_REFUSED, "Rival\033[2J");
		deliver(f);
	}
	gpu_session_finish(f->session, f->now_ns, true);
	assert_int_equal(f->warnings, 1);
	assert_non_null(strstr(f->warning, "process 42 is missing: Rival?[2J holds CUPTI"));
	assert_rows(f, "SELECT text FROM notes", f->warning);
	assert_losses(f, "");
}

SESSION_TEST(launches_that_never_give_records_get_a_warning)
{
	for (uint32_t id = 1; id <= 1200; id++) {
		add_launch(f, id, BATCH_OF_KERNEL);
		if (id % 100)
			continue;
		assert_int_equal(f->warnings, 0);
		deliver(f);
		pass(f, 1);
	}
	assert_non_null(strstr(f->warning, "gives no records"));
}

/* As when a server captures a graph and waits for requests, or a collective waits for its peers. */
SESSION_TEST(burst_of_launches_and_then_a_pause_is_no_silence)
{
	begin(f);
	add_launch(f, 1, BATCH_OF_KERNEL);
	add_operation(f, 1, 10);
	for (uint32_t id = 2; id <= 1500; id++)
		add_launch(f, id, BATCH_OF_KERNEL);
	deliver(f);
	pass(f, 60);
	finish(f);
	assert_losses(f, "gpu_no_work,1499");
	assert_int_equal(f->warnings, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_SESSION(operation_gets_its_launch_stack_and_device),
		WITH_SESSION(launch_without_a_stack_keeps_its_thread_and_ranges),
		WITH_SESSION(operation_waits_for_a_later_launch_and_device),
		WITH_SESSION(work_with_no_launch_or_device_is_kept_and_counted),
		WITH_SESSION(nested_and_outer_ids_lead_to_the_launch),
		WITH_SESSION(graph_outlasts_its_first_match_but_not_for_ever),
		WITH_SESSION(reused_id_means_the_newest_launch),
		WITH_SESSION(long_kernel_survives_a_flood_of_short_ones),
		WITH_SESSION(duplicates_are_dropped),
		WITH_SESSION(gaps_are_measured_from_the_first_batch_seen),
		WITH_SESSION(stack_serves_when_its_launch_record_was_lost),
		WITH_SESSION(impossible_times_are_counted_and_the_work_kept),
		WITH_SESSION(end_without_the_last_batch_is_counted),
		WITH_SESSION(orderly_exit_loses_nothing),
		WITH_SESSION(refusal_is_told_once_and_as_plain_text),
		WITH_SESSION(launches_that_never_give_records_get_a_warning),
		WITH_SESSION(burst_of_launches_and_then_a_pause_is_no_silence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
