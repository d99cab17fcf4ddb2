//! The attributes of the server.

attributes! {
    10 STATE "server_state" Text, System, "`Active`, or `Idle` while `scheduling` is off.";
    20 HOST "server_host" Text, System, "The head that leads.";
    30 SCHEDULING "scheduling" Boolean, Operator default "True", "Whether jobs may start.";
    60 TOTAL_JOBS "total_jobs" Count, System, "Unfinished jobs.";
    70 STATE_COUNT "state_count" Text, System, "Those jobs, by state.";
    140 ACL_ROOTS "acl_roots" Users, Manager, "Where root may submit jobs from, besides a head.";
    150 MANAGERS "managers" Users, Manager, "Who may change everything, besides root on a head.";
    160 OPERATORS "operators" Users, Manager, "Who may change any job, and switch queues and nodes.";
    170 DEFAULT_QUEUE "default_queue" Word, Operator, "Where a job goes without `-q`.";
    190 MAILER "mailer" Path, Manager default "/usr/sbin/sendmail", "The program on the heads that takes mail, as `sendmail` does.";
    200 MAIL_FROM "mail_from" Addresses, Manager default "adm", "The sender of that mail.";
    210 QUERY_OTHER_JOBS "query_other_jobs" Boolean, Manager default "True", "Whether users see each other's jobs.";
    230 RESOURCES_DEFAULT "resources_default" Resources, Manager, "What a job gets if it does not say. A new cluster has `walltime = 24:00:00`.";
    240 DEFAULT_CHUNK "default_chunk" Resources, Manager, "What a chunk gets if it does not say. A new cluster has `ncpus = 1` and `mem = 400mb`.";
    245 RESOURCES_AVAILABLE "resources_available" Resources, Manager, "The most that all running jobs may hold together, as of licences.";
    250 RESOURCES_MAX "resources_max" Resources, Manager, "The most that a job may ask for.";
    260 RESOURCES_ASSIGNED "resources_assigned" Resources, System, "What running jobs hold.";
    280 SCHEDULER_ITERATION "scheduler_iteration" Duration, Operator, "No effect: the scheduler runs whenever something changes.";
    290 COMMENT "comment" Text, Operator, "A note for users.";
    320 NODE_FAIL_REQUEUE "node_fail_requeue" Between(i32::MIN as i64, i32::MAX as i64), Operator default "310", "Seconds of silence from a node, 7 at the least, before its rerunnable jobs are requeued and the others end. `0` is never.";
    340 MAX_ARRAY_SIZE "max_array_size" Between(1, 1_000_000), Operator default "1000000", "The most subjobs in one array.";
    350 NODES_ON_DEMAND "nodes_on_demand" Boolean, Manager, "Queue a job that the defined nodes could never hold, for a site that adds nodes as needed.";
    400 PBS_VERSION "pbs_version" Text, System, "The PBS release that it is compatible with.";
    430 HISTORY_ENABLE "job_history_enable" Boolean, Manager default "True", "Whether finished jobs can be listed.";
    440 HISTORY_DURATION "job_history_duration" Duration, Manager default "336:00:00", "How long finished jobs are kept.";
}
