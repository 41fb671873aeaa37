/* The paths that each runtime, the kubelet, Slurm and systemd give their cgroups. */
#include "unit.h"

#include "base/common.h"
#include "process/cgroup_path.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210"
#define UID "13096fc4-1a35-4d52-965f-4c8c0151bf53"
#define ESCAPED "13096fc4_1a35_4d52_965f_4c8c0151bf53"
#define BURSTABLE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" ESCAPED ".slice"
#define USER "/user.slice/user-1000.slice/user@1000.service"
#define STEPD "/system.slice/slurmstepd.scope"

static const struct {
	const char *path, *id, *runtime, *pod_uid, *job, *unit;
	uid_t owner;
} cases[] = {
	{ .path = "" },
	{ .path = "/" },
	{ "/docker/" ID, ID, .runtime = "docker" },
	{ "/docker/" ID "/init.scope", ID, .runtime = "docker" },
	{ "/system.slice/docker-" ID ".scope", ID, .runtime = "docker" },
	{ USER "/user.slice/docker-" ID ".scope", ID, "docker", .owner = 1000 },
	{ "/default/" ID, .id = ID },
	{ "/system.slice/nerdctl-" ID ".scope", ID, .runtime = "containerd" },
	{ "/kubepods/pod" UID "/" ID, ID, .pod_uid = UID },
	{ "/kubepods/besteffort/pod" UID "/" ID, ID, .pod_uid = UID },
	{ "/kubepods/burstable/pod" UID "/crio-" ID, ID, "cri-o", .pod_uid = UID },
	{ BURSTABLE "/cri-containerd-" ID ".scope", ID, "containerd", .pod_uid = UID },
	{ BURSTABLE "/crio-" ID ".scope/container", ID, "cri-o", .pod_uid = UID },
	{ BURSTABLE "/docker-" ID ".scope", ID, "docker", .pod_uid = UID },
	{ "/system.slice/containerd.service/kubepods-burstable-pod" ESCAPED
	  ".slice:cri-containerd:" ID,
	  ID, "containerd", .pod_uid = UID },
	{ "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" ESCAPED
	  ".slice/cri-containerd-" ID ".scope",
	  ID, "containerd", .pod_uid = UID },
	{ "/machine.slice/libpod-" ID ".scope/container", ID, .runtime = "podman" },
	{ "/libpod_parent/libpod-" ID, ID, .runtime = "podman" },
	{ "/libpod_parent/" OTHER "/libpod-" ID, ID, "podman", .pod_uid = OTHER },
	{ "/machine.slice/machine-libpod_pod_" OTHER ".slice/libpod-" ID ".scope", ID, "podman",
	  .pod_uid = OTHER },
	{ "/system.slice/web.service/libpod-payload-" ID, ID, .runtime = "podman" },
	{ USER "/user.slice/libpod-" ID ".scope", ID, "podman", .owner = 1000 },
	/* A container's monitor is not the container. */
	{ BURSTABLE "/crio-conmon-" ID ".scope", .pod_uid = UID,
	  .unit = "crio-conmon-" ID ".scope" },
	{ "/machine.slice/libpod-conmon-" ID ".scope", .unit = "libpod-conmon-" ID ".scope" },
	{ "/system.slice/docker.service", .unit = "docker.service" },
	{ "/docker/" ID "0", .id = "" },
	{ "/docker/buildkit", .id = "" },
	{ "/podcasts", .id = "" },
	{ "/slurm/uid_1000/job_42/step_0/task_1", .job = "42" },
	{ "/slurm_node7/uid_0/job_42/step_batch", .job = "42" },
	{ STEPD "/job_42/step_0/user/task_0", .job = "42" },
	{ "/system.slice/node7_slurmstepd.scope/job_42/step_extern", .job = "42" },
	{ STEPD "/s8FXM671P7DM00/step_0/user/task_0", .job = "s8FXM671P7DM00" },
	{ STEPD "/system", .unit = "slurmstepd.scope" },
	{ STEPD "/job_42/step_0/libpod-" ID, ID, "podman", .job = "42" },
	{ "/ci/job_42", .id = "" },
	{ "/system.slice/cron.service/worker", .unit = "cron.service" },
	{ USER "/app.slice/editor.scope", .unit = "editor.scope", .owner = 1000 },
};

TEST(each_layout_is_read)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct container_draft draft;

		cgroup_path_parse(cases[i].path, 0, &draft);
		if (strcmp(draft.id, cases[i].id ?: "") != 0 ||
		    strcmp(draft.runtime, cases[i].runtime ?: "") != 0 ||
		    strcmp(draft.pod_uid, cases[i].pod_uid ?: "") != 0 ||
		    strcmp(draft.job, cases[i].job ?: "") != 0 ||
		    strcmp(draft.unit, cases[i].unit ?: "") != 0 || draft.owner != cases[i].owner)
			fail_msg("%s gave %s|%s|%s|%s|%s", cases[i].path, draft.id, draft.runtime,
				 draft.pod_uid, draft.job, draft.unit);
	}
}

TEST(nested_containers_come_outermost_first)
{
	const char *path = "/docker/" OTHER "/kubepods/pod" UID "/" ID "/worker";
	struct container_draft draft;

	cgroup_path_parse(path, 0, &draft);
	assert_string_equal(draft.cgroup, "/docker/" OTHER);
	assert_string_equal(draft.pod_uid, "");
	cgroup_path_parse(path, 1, &draft);
	assert_string_equal(draft.id, ID);
	assert_int_equal(draft.pod_length, strlen("/docker/" OTHER "/kubepods/pod" UID));
	cgroup_path_parse(path, 2, &draft);
	assert_string_equal(draft.id, "");
}

TEST(damaged_paths_give_a_start_of_themselves)
{
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		struct container_draft draft;
		char path[1024];
		size_t length = 0;

		for (int part = 0; part < 2; part++)
			length += sprintf(path + length, "%s",
					  cases[test_random(&seed) % ARRAY_SIZE(cases)].path);
		path[test_random(&seed) % (length + 1)] = "/:.-_\xff"[test_random(&seed) % 7];
		path[length] = '\0';
		cgroup_path_parse(path, round % 2, &draft);
		assert_true(starts_with(path, draft.cgroup));
		assert_true(draft.pod_length <= strlen(draft.cgroup));
		assert_true(!*draft.id || cgroup_path_is_container_id(draft.id));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_layout_is_read),
		cmocka_unit_test(nested_containers_come_outermost_first),
		cmocka_unit_test(damaged_paths_give_a_start_of_themselves),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
