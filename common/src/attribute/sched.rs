//! The attributes of the scheduler, which is part of the server.

attributes! {
    10 HOST "sched_host" Word, Manager, "No effect: the scheduler is part of the head that leads.";
    20 CYCLE_LENGTH "sched_cycle_length" Duration, Manager, "No effect: a pass takes no such time.";
    30 PORT "sched_port" Count, Manager, "No effect: the scheduler has no port.";
    40 PRIVATE "sched_priv" Text, Manager, "No effect: the scheduler has no files.";
    50 LOG "sched_log" Text, Manager, "No effect: the scheduler has no log of its own.";
    60 SCHEDULING "scheduling" Boolean, Operator, "The server's `scheduling`.";
    70 ITERATION "scheduler_iteration" Count, Operator, "Always met: the scheduler runs whenever something changes.";
    80 STATE "state" Text, Manager, "No effect: the scheduler is always ready.";
    90 PREEMPT_QUEUE_PRIORITY "preempt_queue_prio" Count, Manager, "No effect: jobs are not preempted.";
    100 PREEMPT_PRIORITY "preempt_prio" Text, Manager, "No effect: jobs are not preempted.";
    110 PREEMPT_ORDER "preempt_order" Text, Manager, "No effect: jobs are not preempted.";
    120 PREEMPT_SORT "preempt_sort" Text, Manager, "No effect: jobs are not preempted.";
    130 LOG_EVENTS "log_events" Count, Operator, "No effect: each daemon's configuration has its `log.level`.";
    140 RESOURCE_ALARM "server_dyn_res_alarm" Count, Manager, "No effect: it runs no scripts. Have yours set `resources_available`.";
    150 THROUGHPUT "throughput_mode" Boolean, Manager, "No effect: it never waits for a job to start.";
    160 RUN_WAIT "job_run_wait" Text, Manager, "No effect: it never waits for a job to start.";
    170 FUZZY "opt_backfill_fuzzy" Text, Manager, "No effect: nothing is held back for a large job.";
    180 COMMENT "comment" Text, Operator, "A note.";
}
