//! The attributes of a job.

attributes! {
    10 NAME "Job_Name" JobName, Owner default "STDIN", "`-N`. By default the script's file name.";
    20 OWNER "Job_Owner" Text, System, "`user@host` of the submission.";
    30 RESOURCES_USED "resources_used" Resources, System, "What the job has used so far.";
    40 STATE "job_state" Text, System, "Q queued, H held, W waiting for its time, R running, S suspended, E exiting, F finished, T on its way to a peer, M moved there; B for an array that has begun, X for its finished subjob.";
    50 QUEUE "queue" Text, System, "`-q`.";
    60 SERVER "server" Text, System, "The server's name.";
    70 ACCOUNT "Account_Name" Label, Owner until Started, "`-A`. A label, which `account_priority` may rank.";
    80 CHECKPOINT "Checkpoint" Checkpoint, Owner default "u", "`-c`. No effect: jobs are not checkpointed.";
    90 CTIME "ctime" Time, System, "When it was submitted.";
    100 DEPEND "depend" Dependencies, Owner until Started, "`-W depend=afterok:12`. While it is live, what it still waits for and what waits for it.";
    110 ERROR_PATH "Error_Path" Path, Owner until Started, "`-e`. Where standard error goes.";
    120 EXEC_HOST "exec_host" Text, System, "Each chunk's `host/slot*ncpus`.";
    130 EXEC_VNODE "exec_vnode" Text, System, "Each chunk's node and what it was given.";
    140 EXECUTION_TIME "Execution_Time" Time, Owner until Started, "`-a`. It does not start before this.";
    150 GROUP_LIST "group_list" Users, Owner until Submitted, "`-W group_list=GROUP`. One of the owner's groups, to run as.";
    160 HOLDS "Hold_Types" Letters("uos"), Owner default "n", "Holds: `u` by the owner, `o` by an operator, `s` by a manager or a dependency, or `n`.";
    170 INTERACTIVE "interactive" Boolean, Owner until Submitted, "`-I`. It runs on the terminal of `qsub`.";
    180 JOIN "Join_Path" Choice(&["oe", "eo", "n"]), Owner until Started default "n", "`-j`. `oe` sends both streams to the output file, `eo` to the error file.";
    190 KEEP_FILES "Keep_Files" Letters("oed"), Owner until Started default "n", "`-k`. The streams, `o` and `e`, that are written as the job runs: to the home folder on its node, or with `d` to their own paths.";
    200 MAIL_POINTS "Mail_Points" Letters("abej"), Owner default "a", "`-m`. Mail when it is aborted (`a`), begins (`b`) or ends (`e`); with `j`, for each subjob too.";
    210 MAIL_USERS "Mail_Users" Addresses, Owner, "`-M`. Who gets that mail; by default the owner, at the host that it came from.";
    220 MTIME "mtime" Time, System, "When it last changed.";
    230 OUTPUT_PATH "Output_Path" Path, Owner until Started, "`-o`. Where standard output goes.";
    240 PRIORITY "Priority" Between(-1024, 1023), Owner default "0", "`-p`. It takes its turn after its owner's jobs in the same queue with a higher one.";
    250 QTIME "qtime" Time, System, "When it entered its queue.";
    260 RERUNNABLE "Rerunable" Boolean, Owner default "True", "`-r`. Whether it is queued again when its node loses it.";
    270 RESOURCES "Resource_List" Resources, Owner, "`-l`, with defaults and totals. Once it runs only `walltime` may change, and only an operator may raise it.";
    280 SCHEDSELECT "schedselect" Text, System, "Its `select`, with the defaults filled in.";
    290 STIME "stime" Time, System, "When it started.";
    300 OBITTIME "obittime" Time, System, "When it ended.";
    310 SESSION_ID "session_id" Count, System, "The session of its first process.";
    320 SHELLS "Shell_Path_List" Shells, Owner until Started, "`-S`. `path[@host],...` of the shell that runs it.";
    330 JOBDIR "jobdir" Text, System, "The folder that it started in.";
    340 SANDBOX "sandbox" Choice(&["PRIVATE", "HOME"]), Owner until Started, "`-W sandbox=PRIVATE` starts it in a folder of its own.";
    350 STAGE_IN "stagein" Staging, Owner until Started, "`-W stagein=local@host:path,...`. Copied to its first node before it starts.";
    360 STAGE_OUT "stageout" Staging, Owner until Started, "`-W stageout=local@host:path,...`. Moved from there when it ends.";
    380 SUBSTATE "substate" Count, System, "PBS's detail of the state: 91 deleted, 92 finished, 93 failed.";
    390 USER_LIST "User_List" Users, Owner until Started, "`-u`. It may name only the owner.";
    400 VARIABLES "Variable_List" Environment, System read_by Owner, "`-v`, `-V` and the `PBS_O_` variables.";
    410 USER "euser" Text, System, "The user that it runs as.";
    420 GROUP "egroup" Text, System, "That user's group.";
    450 COMMENT "comment" Text, Operator, "Why it waits, where it ran or how it ended.";
    460 ETIME "etime" Time, System, "When it last became free to run.";
    470 UMASK "umask" Umask, Owner until Started, "`-W umask=022`, for its processes and its output files; 077 if unset.";
    480 RUN_COUNT "run_count" Count, System, "How many times it was started.";
    490 BLOCK "block" Boolean, Owner until Submitted, "`-W block=true`. `qsub` waits for the job.";
    500 ESTIMATED_START "estimated.start_time" Time, System, "Its planned start, if it holds one. `qstat -T` estimates it for any job.";
    510 EXIT_STATUS "Exit_status" Between(i64::MIN, i64::MAX), System, "The exit code, 256 plus a signal, -26 to -29 if it passed its `vmem`, `mem`, `cput` or `walltime`, or -4 if its node lost it. For an array: 1 if a subjob failed, 2 if one was deleted.";
    520 SUBMIT_ARGUMENTS "Submit_arguments" Text, Owner until Submitted read_by Owner, "What `qsub` was given, which may include values of variables.";
    530 ARRAY "array" Boolean, System, "True for an array.";
    540 ARRAY_ID "array_id" Text, System, "A subjob's array.";
    550 ARRAY_INDEX "array_index" Count, System, "A subjob's index.";
    560 ARRAY_STATE_COUNT "array_state_count" Text, System, "An array's subjobs, by state.";
    570 INDICES "array_indices_submitted" Indices, Owner until Submitted, "`-J`.";
    580 INDICES_REMAINING "array_indices_remaining" Text, System, "The subjobs that have not started, or `-`.";
    590 MAX_RUN_SUBJOBS "max_run_subjobs" Count, Owner, "`-J ...%N`. How many subjobs may run at once.";
    600 HISTORY_TIMESTAMP "history_timestamp" Count, System, "When it entered history, in seconds since 1970.";
    610 PROJECT "project" Label, Owner until Started default "_pbs_project_default", "`-P`. A label, for limits and fairshare.";
    620 REMOVE_FILES "Remove_Files" Letters("oe"), Owner until Started, "`-R`. The streams, `o` and `e`, that are dropped if it succeeds.";
    630 SUBMIT_HOST "Submit_Host" Text, System, "The host that it was submitted from.";
    640 START_FOLDER "init_work_dir" Path, Owner until Started, "`-d`. The folder to start in.";
    650 NODE_EXCLUSIVE "node_exclusive" Boolean, Owner until Started, "`-n`. It has its nodes to itself, as with `place=excl`.";
    660 FIRST_QUEUE "Submit_Queue" Text, System, "The queue that it was submitted to, if it has left that.";
    670 STORY "story" Text, System, "What `tracejob` tells beside the other attributes. No listing shows it.";
    680 MOVED_TO "Moved_To" Text, System, "Its id on the peer that it was moved to.";
    690 QOS "qos" Word, Owner until Started, "`-W qos=NAME`. One of the scheduler's `qos_priority`.";
}

/// How often it has changed servers, if it came from a peer. Never shown.
pub const HOPS: Key = Key(1003);

/// A line of `destination: reason` for each peer's queue that routing need not try again. Never shown.
pub const BOUNCES: Key = Key(1002);

/// Its owner's groups, joined by commas, while it is in a routing queue. Never shown.
pub const OWNERS_GROUPS: Key = Key(1001);

/// Its resources as they were asked for, from which `Resource_List` is worked out again. Never shown.
pub const ASKED: Key = Key(1000);
