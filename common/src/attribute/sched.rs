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
    85 PREEMPTIVE "preemptive_sched" Boolean, Manager, "Whether jobs preempt those of a lower level.";
    90 PREEMPT_QUEUE_PRIORITY "preempt_queue_prio" Count, Manager default "150", "A queue with this `Priority` or more is an express queue.";
    100 PREEMPT_PRIORITY "preempt_prio" PreemptionLevels, Manager default "express_queue, normal_jobs, server_softlimits, queue_softlimits", "The levels, highest first. `fairshare` is one too, and `+` joins them.";
    110 PREEMPT_ORDER "preempt_order" Letters("SCR"), Manager default "SCR", "What to try, in order: suspending (`S`) and requeueing (`R`). `C` is passed over, since jobs are not checkpointed.";
    120 PREEMPT_SORT "preempt_sort" Choice(&["min_time_since_start"]), Manager, "Always that: within a level, the job that started last goes first.";
    130 LOG_EVENTS "log_events" Count, Operator, "No effect: each daemon's configuration has its `log.level`.";
    140 RESOURCE_ALARM "server_dyn_res_alarm" Count, Manager, "No effect: it runs no scripts. Have yours set `resources_available`.";
    150 THROUGHPUT "throughput_mode" Boolean, Manager, "No effect: it never waits for a job to start.";
    160 RUN_WAIT "job_run_wait" Text, Manager, "No effect: it never waits for a job to start.";
    170 FUZZY "opt_backfill_fuzzy" Text, Manager, "No effect: starts are planned to the second.";
    180 COMMENT "comment" Text, Operator, "A note.";
    200 WEIGHTS "priority_weights" Scores(crate::priority::NAMES), Manager, "`term=weight,...` for the [terms](#terms-of-the-priority) that are not to have their default.";
    210 CAPS "priority_caps" Scores(crate::priority::NAMES), Manager, "`term=cap,...`: the most that each counts for, either way, before its weight.";
    220 USER_PRIORITY "user_priority" Scores(&[]), Manager, "`name=number,...`.";
    230 GROUP_PRIORITY "group_priority" Scores(&[]), Manager, "The same for groups.";
    240 ACCOUNT_PRIORITY "account_priority" Scores(&[]), Manager, "The same for `-A`.";
    250 QOS_PRIORITY "qos_priority" Scores(&[]), Manager, "The same for `-W qos`, which must name one of these.";
    260 QOS_USERS "qos_users" Access, Manager, "Who may ask for a QOS above zero, besides operators.";
    270 HEAD_START "head_start" Duration, Manager default "01:00:00", "A wait that `xfactor` gives in advance, unless the user has had more than an equal part of the usage, counted among the users who wait.";
    280 MAX_STARVE "max_starve" Duration, Manager default "48:00:00", "The wait after which a job is starving. `0` is never.";
    290 FLOOD_JOBS "flood_jobs" Count, Manager default "10", "More eligible jobs of one user than this may be a flood. `0` is never.";
    295 FLOOD_TIME "flood_time" Duration, Manager default "12:00:00", "They are one if they are predicted to fill the cluster for longer than this.";
    300 SHARE_INTERVAL "fairshare_interval" Duration, Manager default "24:00:00", "The length of a window of usage.";
    310 SHARE_DEPTH "fairshare_depth" Between(1, 100), Manager default "7", "How many windows count.";
    320 SHARE_DECAY "fairshare_decay" Float, Manager default "0.8", "What a window counts for beside the next, from 0 to 1.";
    330 CPU_RATE "fairshare_cpu_rate" Float, Manager default "1", "The charge for a CPU-second.";
    340 MEM_RATE "fairshare_gb_rate" Float, Manager default "0", "The charge for a gigabyte of memory for a second.";
    350 GPU_RATE "fairshare_gpu_rate" Float, Manager default "0", "The charge for a GPU-second.";
    360 SHARE_TARGET "fairshare_target" Limits(Some(&Float)), Manager, "Percent of all usage, as in `[u:PBS_GENERIC=10],[g:chem=40]`. Jobs gain below it and lose above it.";
    370 SHARE_FLOOR "fairshare_floor" Limits(Some(&Float)), Manager, "The same, but they only gain.";
    380 SHARE_CEILING "fairshare_ceiling" Limits(Some(&Float)), Manager, "The same, but they only lose.";
}
