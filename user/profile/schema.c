#include "profile/schema.h"

/* No table has an index: rows are only appended, and reports read them all. */
const char schema_tables[] =
	"CREATE TABLE recording(program TEXT, command TEXT, target TEXT, host TEXT, kernel TEXT,\n"
	"  user TEXT, rate_hz INT, cpus INT, start_ns INT, end_ns INT, wall_offset_ns INT,\n"
	"  complete INT);"
	"CREATE TABLE labels(key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;"
	"CREATE TABLE losses(name TEXT PRIMARY KEY, kind TEXT, text TEXT, count INT) WITHOUT ROWID;"
	"CREATE TABLE loss_spans(id INTEGER PRIMARY KEY, start_ns INT, end_ns INT, name TEXT,\n"
	"  count INT);"
	"CREATE TABLE notes(id INTEGER PRIMARY KEY, text TEXT);"
	"CREATE TABLE modules(id INTEGER PRIMARY KEY, path TEXT, build_id TEXT);"
	"CREATE TABLE frames(id INTEGER PRIMARY KEY, kind INT, name TEXT, module INT, file TEXT,\n"
	"  line INT);"
	"CREATE TABLE stacks(id INTEGER PRIMARY KEY, parent INT, frame INT);"
	"CREATE TABLE processes(id INTEGER PRIMARY KEY, pid INT, inner_pid INT, parent_pid INT,\n"
	"  start_ns INT, command TEXT, rank TEXT, host TEXT);"
	"CREATE TABLE containers(id INTEGER PRIMARY KEY, container_id TEXT, name TEXT, image "
	"TEXT,\n"
	"  runtime TEXT, pod TEXT, namespace TEXT, pod_uid TEXT, job TEXT, unit TEXT, cgroup TEXT);"
	"CREATE TABLE threads(id INTEGER PRIMARY KEY, process INT, tid INT, process_name TEXT,\n"
	"  name TEXT, container INT);"
	"CREATE TABLE devices(id INTEGER PRIMARY KEY, uuid TEXT, name TEXT);"
	"CREATE TABLE samples(id INTEGER PRIMARY KEY, time_ns INT, thread INT, stack INT, cpu INT);"
	"CREATE TABLE waits(id INTEGER PRIMARY KEY, start_ns INT, duration_ns INT, weight_ns INT,\n"
	"  state INT, thread INT, stack INT, waker INT);"
	"CREATE TABLE launches(id INTEGER PRIMARY KEY, start_ns INT, duration_ns INT, thread INT,\n"
	"  correlation INT, class INT, stack INT, ranges INT, probability REAL);"
	"CREATE TABLE operations(id INTEGER PRIMARY KEY, start_ns INT, duration_ns INT, kind INT,\n"
	"  frame INT, thread INT, launch INT, device INT, stream INT, graph INT, bytes INT,\n"
	"  estimated_stack INT);"
	"CREATE TABLE gaps(id INTEGER PRIMARY KEY, start_ns INT, end_ns INT);"
	"CREATE TABLE metrics(id INTEGER PRIMARY KEY, name TEXT, unit TEXT, decimals INT);"
	"CREATE TABLE weighted_samples(id INTEGER PRIMARY KEY, time_ns INT, weight INT, metric "
	"INT,\n"
	"  thread INT, stack INT);";

#define CONTAINER_COLUMNS                                                                          \
	"  c.container_id, c.name AS container_name, c.image, c.pod, c.namespace, c.job, c.unit\n"
#define CONTAINER_JOIN "\nLEFT JOIN containers c ON c.id = t.container;"

const char schema_views[] =
	"CREATE VIEW cpu_samples AS\n"
	"SELECT s.time_ns - r.start_ns AS offset_ns, s.time_ns + r.wall_offset_ns AS wall_ns,\n"
	"  p.pid, t.tid, t.process_name, t.name AS thread_name, p.rank, s.cpu, s.stack,\n"
	"  f.name AS function,\n" CONTAINER_COLUMNS "FROM recording r, samples s\n"
	"LEFT JOIN threads t ON t.id = s.thread LEFT JOIN processes p ON p.id = t.process\n"
	"LEFT JOIN stacks n ON n.id = s.stack LEFT JOIN frames f ON f.id = n.frame" CONTAINER_JOIN

	"CREATE VIEW thread_waits AS\n"
	"SELECT w.start_ns - r.start_ns AS offset_ns, w.start_ns + r.wall_offset_ns AS wall_ns,\n"
	"  w.duration_ns, w.weight_ns,\n"
	"  CASE w.state WHEN 0 THEN 'blocked' WHEN 1 THEN 'uninterruptible'\n"
	"    WHEN 2 THEN 'runnable' WHEN 3 THEN 'throttled' WHEN 4 THEN 'stopped' END AS state,\n"
	"  p.pid, t.tid, t.process_name, t.name AS thread_name, p.rank, w.stack,\n"
	"  q.pid AS waker_pid, u.tid AS waker_tid, u.name AS waker_name,\n" CONTAINER_COLUMNS
	"FROM recording r, waits w\n"
	"LEFT JOIN threads t ON t.id = w.thread LEFT JOIN processes p ON p.id = t.process\n"
	"LEFT JOIN threads u ON u.id = w.waker LEFT JOIN processes q ON q.id = "
	"u.process" CONTAINER_JOIN

	"CREATE VIEW gpu_operations AS\n"
	"SELECT o.start_ns - r.start_ns AS offset_ns, o.start_ns + r.wall_offset_ns AS wall_ns,\n"
	"  o.duration_ns, f.name,\n"
	"  CASE o.kind WHEN 0 THEN 'kernel' WHEN 1 THEN 'copy' WHEN 2 THEN 'memset' END AS kind,\n"
	"  o.bytes, d.uuid AS device_uuid, d.name AS device_name, o.stream, o.graph,\n"
	"  p.pid, t.tid, t.process_name, t.name AS thread_name, p.rank, o.launch,\n"
	"  l.start_ns - r.start_ns AS launch_offset_ns, l.stack, l.ranges, l.probability,\n"
	"  o.estimated_stack,\n" CONTAINER_COLUMNS "FROM recording r, operations o\n"
	"LEFT JOIN frames f ON f.id = o.frame LEFT JOIN devices d ON d.id = o.device\n"
	"LEFT JOIN threads t ON t.id = o.thread LEFT JOIN processes p ON p.id = t.process\n"
	"LEFT JOIN launches l ON l.id = o.launch" CONTAINER_JOIN

	"CREATE VIEW imported_samples AS\n"
	"SELECT nullif(s.time_ns, 0) - r.start_ns AS offset_ns, m.name AS metric, m.unit,\n"
	"  CASE m.decimals WHEN 0 THEN s.weight ELSE s.weight / ('1e' || m.decimals) END AS "
	"weight,\n"
	"  p.pid, t.tid, t.process_name, t.name AS thread_name, p.rank, s.stack, f.name AS "
	"function\n"
	"FROM recording r, weighted_samples s JOIN metrics m ON m.id = s.metric\n"
	"LEFT JOIN threads t ON t.id = s.thread LEFT JOIN processes p ON p.id = t.process\n"
	"LEFT JOIN stacks n ON n.id = s.stack LEFT JOIN frames f ON f.id = n.frame;"

	"CREATE VIEW stack_frames AS\n"
	"WITH RECURSIVE used(id) AS (\n"
	"  SELECT stack FROM samples UNION SELECT stack FROM launches\n"
	"  UNION SELECT ranges FROM launches UNION SELECT estimated_stack FROM operations\n"
	"  UNION SELECT stack FROM weighted_samples UNION SELECT stack FROM waits\n"
	"), walk(stack, depth, node, parent, frame) AS (\n"
	"  SELECT n.id, 0, n.id, n.parent, n.frame FROM used JOIN stacks n ON n.id = used.id\n"
	"  UNION ALL SELECT w.stack, w.depth + 1, n.id, n.parent, n.frame\n"
	"  FROM walk w JOIN stacks n ON n.id = w.parent WHERE n.id < w.node\n"
	")\n"
	"SELECT w.stack, w.depth, f.name,\n"
	"  CASE f.kind WHEN 0 THEN 'native' WHEN 1 THEN 'kernel' WHEN 2 THEN 'mark'\n"
	"    WHEN 3 THEN 'jit' WHEN 4 THEN 'inlined' WHEN 5 THEN 'python' WHEN 6 THEN 'device'\n"
	"    WHEN 7 THEN 'range' END AS kind,\n"
	"  m.path AS module, m.build_id, f.file, f.line\n"
	"FROM walk w JOIN frames f ON f.id = w.frame LEFT JOIN modules m ON m.id = f.module;";

const char *schema_loss_kind(enum loss_kind kind)
{
	switch (kind) {
	case LOST_SAMPLES:
		return "samples";
	case LOST_STACKS:
		return "stacks";
	case LOST_NAMES:
		return "names";
	case LOST_TRACKING:
		return "tracking";
	case LOST_GPU:
		return "gpu";
	case LOST_PYTHON:
		return "python";
	case LOST_WAITS:
		return "waits";
	}
	return "other";
}
