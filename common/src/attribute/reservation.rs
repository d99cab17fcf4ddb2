//! The attributes of a reservation. Those that a job has too have the same keys.

attributes! {
    10 NAME "Reserve_Name" JobName, Owner default "NULL", "`-N`.";
    20 OWNER "Reserve_Owner" Text, System, "`user@host` of the request.";
    30 STATE "reserve_state" Text, System, "`RESV_CONFIRMED`, `RESV_RUNNING` or `RESV_BEING_DELETED`; `RESV_DEGRADED` with a node out of service, or `RESV_IN_CONFLICT` with one under maintenance.";
    35 SUBSTATE "reserve_substate" Count, System, "PBS's number for that state.";
    40 START "reserve_start" Time, Owner, "`-R`. For a standing reservation, that of its next occurrence.";
    50 END "reserve_end" Time, Owner, "`-E`.";
    60 DURATION "reserve_duration" Count, Owner, "`-D`, in seconds.";
    70 QUEUE "queue" Text, System, "Where to submit its jobs.";
    270 RESOURCES "Resource_List" Resources, Owner, "`-l`, with defaults and totals.";
    280 SCHEDSELECT "schedselect" Text, System, "Its `select`, with the defaults filled in.";
    290 NODES "resv_nodes" Text, System, "Each chunk's node and what is booked there.";
    300 USERS "Authorized_Users" Access, Owner, "`-U`. Who may submit to it, besides its owner.";
    310 GROUPS "Authorized_Groups" Access, Owner, "`-G`. The groups whose members may. With `-U` too, both must admit a user.";
    320 HOSTS "Authorized_Hosts" Access, Owner, "`-H`. The hosts that they may submit from.";
    330 SERVER "server" Text, System, "The server's name.";
    340 CTIME "ctime" Time, System, "When it was made.";
    350 MAIL_POINTS "Mail_Points" Letters("abce"), Owner, "`-m`. Mail when it is deleted (`a`), begins (`b`), is confirmed (`c`) or ends (`e`); `ac` if unset.";
    360 MAIL_USERS "Mail_Users" Addresses, Owner, "`-M`. Who gets that mail; by default the owner.";
    370 MTIME "mtime" Time, System, "When it last changed.";
    410 USER "euser" Text, System, "Its owner.";
    420 GROUP "egroup" Text, System, "That user's group.";
    430 RULE "reserve_rrule" Label, Owner until Submitted, "`-r`.";
    435 ZONE "reserve_timezone" Label, Owner until Submitted, "The `PBS_TZID` that the rule was read in.";
    440 INDEX "reserve_index" Count, System, "Which occurrence is next, from 1.";
    450 COUNT "reserve_count" Count, System, "How many there are in all.";
    630 SUBMIT_HOST "Submit_Host" Text, System, "The host that it was made from.";
}
