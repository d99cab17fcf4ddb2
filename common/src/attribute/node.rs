//! The attributes of a node.

attributes! {
    10 MOM "Mom" Word, Manager, "The host that its MOM runs on. The name in that host's certificate is the node's.";
    15 PORT "Port" Count, Manager, "No effect: a node says where it listens.";
    20 ADDRESS "address" Text, System, "Where other hosts call its jobs.";
    30 PBS_VERSION "pbs_version" Text, System, "The PBS release that it is compatible with.";
    40 TYPE "ntype" Text, System default "PBS", "Always `PBS`.";
    50 STATE "state" Choice(&["free", "offline"]), Operator, "Set `offline` to keep new jobs off it. It also reads `down`, `state-unknown`, `job-busy`, `job-exclusive` or `resv-exclusive`.";
    60 PCPUS "pcpus" Count, System, "The CPUs that its host has.";
    80 JOBS "jobs" Text, System, "`job/slot` for each CPU in use, joined by `, `.";
    85 BOOKED "resv" Text, System, "The reservations that have some of it, joined by `, `.";
    90 SUSPENDED_JOBS "suspended_jobs" Count, System, "How many of those are suspended.";
    120 RESOURCES_AVAILABLE "resources_available" Resources, Operator, "What it offers. A value set here replaces the one that its MOM reports.";
    130 RESOURCES_ASSIGNED "resources_assigned" Resources, System, "What running jobs hold of it.";
    140 QUEUE "queue" Word, Manager, "The one queue whose jobs it runs. A queue with such nodes uses no others.";
    150 COMMENT "comment" Text, Operator, "A note for users, or why it took itself offline.";
    160 RESERVATIONS "resv_enable" Boolean, Manager, "`False` keeps new reservations off it, but for maintenance.";
    170 SHARING "sharing" Choice(&["default_shared"]), Manager default "default_shared", "Always `default_shared`: jobs share it unless one asks for `excl`.";
    200 LOAD "load_average" Text, System, "Over the last minute.";
    210 FREE_MEM "free_mem" Size, System, "What its kernel could give to programs now.";
    220 ENFORCED "enforced" Text, System, "How it holds jobs to each limit.";
    230 LAST_USED "last_used_time" Time, System, "When a job last ended on it.";
}

/// By the `state` in a listing.
pub fn is_up(node: &super::Attributes) -> bool {
    let states = node.text(STATE).unwrap_or("state-unknown");
    !states.split(',').any(|state| matches!(state, "down" | "state-unknown"))
}
