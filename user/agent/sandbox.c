#include "agent/sandbox.h"

#include "capture/requirements.h"
#include "process/cgroup_mounts.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/landlock.h>
#include <linux/perf_event.h>
#include <pwd.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ACCOUNT "stackfuse"
/* The kernel reads only the low half of an int. */
#define IS(index, value)                                                                           \
	{                                                                                          \
		index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value                                       \
	}
#define LACKS(index, bits)                                                                         \
	{                                                                                          \
		index, SCMP_CMP_MASKED_EQ, bits, 0                                                 \
	}

enum {
	NOBODY = 65534
};

static const char plain_calls[] =
	"read readv pread64 write writev pwrite64 lseek close dup ftruncate fsync fdatasync "
	"stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink "
	"readlinkat getdents64 getcwd name_to_handle_at memfd_create "
	"brk munmap mremap madvise futex set_robust_list rseq sched_yield sched_getaffinity "
	"exit exit_group rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall "
	"poll ppoll epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 sendmsg recvmsg "
	"clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time "
	"getpid gettid getuid geteuid getgid getegid getrandom getrusage sysinfo uname";

static const struct {
	int call;
	struct scmp_arg_cmp condition;
} narrow_calls[] = {
	{ SCMP_SYS(openat), LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC) },
	{ SCMP_SYS(mmap), LACKS(2, PROT_EXEC) },
	{ SCMP_SYS(mprotect), LACKS(2, PROT_EXEC) },
	{ SCMP_SYS(clone), { 0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD } },
	{ SCMP_SYS(kill), IS(1, 0) },
	/* Not F_SETOWN, which makes the kernel send signals, nor F_SETLEASE, which stalls opens. */
	{ SCMP_SYS(fcntl), IS(1, F_DUPFD) },
	{ SCMP_SYS(fcntl), IS(1, F_DUPFD_CLOEXEC) },
	{ SCMP_SYS(fcntl), IS(1, F_GETFD) },
	{ SCMP_SYS(fcntl), IS(1, F_SETFD) },
	{ SCMP_SYS(fcntl), IS(1, F_GETFL) },
	{ SCMP_SYS(fcntl), IS(1, F_SETFL) },
	{ SCMP_SYS(fcntl), IS(1, F_GETLK) },
	{ SCMP_SYS(fcntl), IS(1, F_SETLK) },
	{ SCMP_SYS(fcntl), IS(1, F_SETLKW) },
	{ SCMP_SYS(prctl), IS(0, PR_SET_NAME) },
	{ SCMP_SYS(prlimit64), { 2, SCMP_CMP_EQ, 0, 0 } },
	/* Unlike a datagram socket, this kind can send only to its peer. */
	{ SCMP_SYS(socketpair), IS(1, SOCK_SEQPACKET | SOCK_CLOEXEC) },
	{ SCMP_SYS(ioctl), IS(1, FS_IOC_GETVERSION) },
	{ SCMP_SYS(ioctl), IS(1, PERF_EVENT_IOC_ENABLE) },
	{ SCMP_SYS(ioctl), IS(1, PERF_EVENT_IOC_DISABLE) },
	{ SCMP_SYS(ioctl), IS(1, PERF_EVENT_IOC_SET_OUTPUT) },
	{ SCMP_SYS(ioctl), IS(1, PERF_EVENT_IOC_SET_BPF) },
	{ SCMP_SYS(bpf), IS(0, BPF_MAP_LOOKUP_ELEM) },
	{ SCMP_SYS(bpf), IS(0, BPF_MAP_UPDATE_ELEM) },
	{ SCMP_SYS(bpf), IS(0, BPF_MAP_DELETE_ELEM) },
	{ SCMP_SYS(bpf), IS(0, BPF_MAP_GET_NEXT_KEY) },
	{ SCMP_SYS(bpf), IS(0, BPF_ITER_CREATE) },
};

static const char *find_missing_capability(void)
{
	if (!requirements_has_capability(CAP_SETUID))
		return "CAP_SETUID";
	if (!requirements_has_capability(CAP_SETGID))
		return "CAP_SETGID";
	return requirements_has_capability(CAP_KILL) ? NULL : "CAP_KILL";
}

int sandbox_plan(struct sandbox *sandbox, struct error *error)
{
	const char *missing = find_missing_capability();
	const struct passwd *account;

	*sandbox = (struct sandbox){ !getuid() || !geteuid(), NOBODY, NOBODY };
	if (!sandbox->changes_user)
		return 0;
	if (missing)
		return error_set(error, -EPERM,
				 "cannot run a worker as another user than root: %s is missing.\n"
				 "Add it to the container's capabilities, or start the agent as "
				 "another user, with ambient capabilities.",
				 missing);
	account = getpwnam(ACCOUNT);
	if (account && account->pw_uid && account->pw_gid)
		*sandbox = (struct sandbox){ true, account->pw_uid, account->pw_gid };
	return 0;
}

static int drop_credentials(const struct sandbox *sandbox)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* This takes CAP_SETPCAP. Where that is missing, no_new_privs has the same effect. */
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
	if (sandbox->changes_user &&
	    (setgroups(0, NULL) || setresgid(sandbox->gid, sandbox->gid, sandbox->gid) ||
	     setresuid(sandbox->uid, sandbox->uid, sandbox->uid)))
		return -errno;
	/* A change of user resets the last two. Other processes of that user must not look in. */
	if (syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_PDEATHSIG, SIGKILL))
		return -errno;
	return 0;
}

static int allow_reading(int rules, const char *path)
{
	AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
	struct landlock_path_beneath_attr rule = {
		LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR, folder
	};

	if (folder < 0 ||
	    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0))
		return -errno;
	return 0;
}

/* They need not be mounted under /sys. One that cannot be reached now cannot be later either. */
static void allow_cgroups(int rules)
{
	struct cgroup_mounts mounts = { 0 };
	struct stat status;

	cgroup_mounts_read(&mounts);
	for (size_t i = 0; i < mounts.list.count; i++) {
		const struct cgroup_mount *mount = &mounts.list.items[i];

		if (stat(mount->folder, &status) == 0 && status.st_dev == mount->device)
			allow_reading(rules, mount->folder);
	}
	cgroup_mounts_clear(&mounts);
}

/* Without Landlock, files that anyone may read stay readable. */
static int hide_files(void)
{
	struct landlock_ruleset_attr handled = { .handled_access_fs =
							 2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1 };
	AUTO_CLOSE int rules =
		(int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	int result;

	if (rules < 0)
		return errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM ? 0 : -errno;
	if ((result = allow_reading(rules, "/proc") ?: allow_reading(rules, "/sys")))
		return result;
	allow_cgroups(rules);
	return syscall(SYS_landlock_restrict_self, rules, 0) ? -errno : 0;
}

static int add_rules(scmp_filter_ctx filter)
{
	char names[sizeof(plain_calls)], *rest = memcpy(names, plain_calls, sizeof(names));
	int result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
					    &(struct scmp_arg_cmp)IS(0, getpid()));

	for (char *name; !result && (name = strsep(&rest, " "));)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					  seccomp_syscall_resolve_name(name), 0);
	for (size_t i = 0; !result && i < ARRAY_SIZE(narrow_calls); i++)
		result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, narrow_calls[i].call, 1,
						&narrow_calls[i].condition);
	return result;
}

/* On ENOSYS libraries fall back to older calls, as from clone3, whose flags no filter can see. */
static int filter_calls(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int result = filter ? add_rules(filter) : -ENOMEM;

	if (!result)
		result = seccomp_load(filter);
	if (filter)
		seccomp_release(filter);
	return result;
}

int sandbox_enter(const struct sandbox *sandbox, struct error *error)
{
	int result;

	if ((result = drop_credentials(sandbox)))
		return error_system(error, result, "cannot give up the worker's privileges");
	if ((result = hide_files()))
		return error_system(error, result, "cannot confine the worker with Landlock");
	if ((result = filter_calls()))
		return error_system(error, result, "cannot confine the worker with seccomp");
	return 0;
}
