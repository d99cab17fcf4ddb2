//! The attributes of a queue.

attributes_and_policy! {
    10 TYPE "queue_type" Shortened(&["Execution", "Route"]), Manager, "`Execution` or `Route`. A queue needs it before it is enabled.";
    20 PRIORITY "Priority" Between(i32::MIN as i64, i32::MAX as i64), Operator, "Part of its jobs' priority. By default it outweighs all the rest.";
    30 TOTAL_JOBS "total_jobs" Count, System, "Its unfinished jobs.";
    40 STATE_COUNT "state_count" Text, System, "Those jobs, by state.";
    100 FROM_ROUTE_ONLY "from_route_only" Boolean, Manager, "Whether it takes jobs only from a routing queue.";
    110 RESOURCES_MAX "resources_max" Resources, Manager, "The most that a job may ask for, in place of the server's.";
    120 RESOURCES_MIN "resources_min" Resources, Manager, "The least that a job may ask for.";
    130 RESOURCES_DEFAULT "resources_default" Resources, Manager, "What a job gets if it does not say, in place of the server's.";
    200 DEFAULT_CHUNK "default_chunk" Resources, Manager, "What a chunk gets if it does not say, in place of the server's.";
    210 RESOURCES_AVAILABLE "resources_available" Resources, Manager, "The most that its running jobs may hold together.";
    220 RESOURCES_ASSIGNED "resources_assigned" Resources, System, "What its running jobs hold.";
    230 KILL_DELAY "kill_delay" Between(0, 86_400), Operator, "Seconds from SIGTERM to SIGKILL when a job is deleted or out of time; 10 if unset.";
    240 MAX_ARRAY_SIZE "max_array_size" Between(0, 1_000_000), Operator, "The most subjobs in one array, if fewer than the server allows.";
    300 ROUTE_DESTINATIONS "route_destinations" Destinations, Manager, "The queues that a routing queue tries, in order. It needs one before it is enabled.";
    310 ROUTE_HELD_JOBS "route_held_jobs" Boolean, Manager, "Whether it passes on jobs that are held or wait for others.";
    320 ROUTE_WAITING_JOBS "route_waiting_jobs" Boolean, Manager, "Whether it passes on jobs whose `Execution_Time` has yet to come.";
    330 ROUTE_RETRY_TIME "route_retry_time" Count, Manager, "Seconds until a peer's queue that was full or closed is tried again; 30 if unset. Within this cluster a job goes on as soon as there is room.";
    380 RESERVATION "reserve_ID" Text, System, "The reservation that it belongs to.";
    390 COMMENT "comment" Text, Operator, "A note for users.";
    400 ENABLED "enabled" Boolean, Operator, "Whether it takes new jobs.";
    410 STARTED "started" Boolean, Operator, "Whether its jobs may start, or be routed.";
}
