//! Two clusters that have exchanged trust.

use qorum_integration_tests::{Site, as_user, eventually};

use super::*;

/// A peer cannot act for root, so these tests need another account.
struct Pair {
    near: Site,
    far: Site,
    user: String,
}

impl Pair {
    fn start(others: &[&str]) -> Self {
        let (near, far) = (Site::with(&["node1"]), Site::named("far", others));
        for (host, guest, name) in [(&far, &near, "site"), (&near, &far, "far")] {
            guest.write("token", host.ok(&format!("qorum invite peer {name} --config head1/qorum.toml")));
            guest.ok("qorum peer add - <token");
        }
        near.ok("qmgr -c 'set server scheduling = false'");
        Self { near, far, user: as_user("alice") }
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.near.ok(&format!("{} {line}", self.user))
    }

    #[track_caller]
    fn refused(&self, line: &str) -> String {
        self.near.refused(&format!("{} {line}", self.user)).1
    }
}

#[test]
#[ignore = "needs root"]
fn commands_reach_the_peer_which_takes_nobody_for_root_or_a_manager() {
    let pair = Pair::start(&["node1"]);
    let Pair { near, far, .. } = &pair;
    let own = pair.ok("qsub -- /bin/true");
    let held = pair.ok("qsub -h -q workq@far -- /bin/true");
    assert_eq!((own.as_str(), held.as_str()), ("1.site", "1.far"));
    assert_eq!(far.job(&held)["Job_Owner"], "alice@site");
    let blocking =
        format!("{} qsub -q @far -W block=true -o /dev/null -j oe -- /bin/sh -c 'exit 6'", pair.user);
    assert_eq!(near.run(&blocking).code, Some(6));
    assert_says(&near.ok("qstat @far"), &held);
    assert_says(&near.ok("qstat -B far; qstat -Q workq@far; qstat -Bf"), "peers = far");

    let said = pair.refused(&format!("qalter -N renamed {own} 9.far {held} 9.site"));
    assert_eq!(said, "qalter: Unknown Job Id 9.far\nqalter: Unknown Job Id 9.site\n");
    assert_eq!(pair.ok(&format!("qstat {held} {own} | grep -c renamed")), "2");

    for line in [format!("qorder {held} 1"), "qsub -q @far -W depend=afterok:1 -- /bin/true".into()] {
        assert_says(&pair.refused(&line), "with its server's name");
    }

    let roots = far.ok("qsub -h -- /bin/true");
    far.ok("qmgr -c 'set server managers = alice@*, acl_roots = root@*'");
    assert_says(&pair.refused(&format!("qdel {roots}")), "Unauthorized");
    for line in ["qsub -q @far -- /bin/true", &format!("qdel {roots}")] {
        assert_refused(near, line, "cannot act for root");
    }
    assert_refused(near, "qmgr -c 'set server scheduling = false' far", "cannot connect to server");
    pair.ok(&format!("qdel {held}"));
    assert_eq!(far.job(&held)["job_state"], "F");

    far.ok("qorum revoke site");
    assert_says(&pair.refused("qsub -q @far -- /bin/true"), "revoked");
    near.ok("qorum peer remove far");
    assert_says(&pair.refused("qstat @far"), "cannot connect to server far");
}

#[test]
#[ignore = "needs root"]
fn a_move_keeps_the_job_whole_and_outlives_both_heads() {
    let pair = Pair::start(&["node1"]);
    let Pair { near, far, .. } = &pair;
    let out = near.path("out").display().to_string();
    let options = "-h -J 2-8:2 -N whole -l select=1:ncpus=2,walltime=99 -v WORD=kept -r y -m n -p 3 -a 0101010001 -j oe -o /dev/null";
    let id = pair.ok(&format!("qsub {options} -- /bin/sh -c 'echo $WORD $PBS_ARRAY_INDEX >>{out}'"));
    pair.ok("qdel '1[4]'");
    assert_says(&pair.refused(&format!("qmove absent@far '{id}'")), "there is no queue");
    assert_eq!(near.job(&id)["job_state"], "H");

    far.kill("head1");
    let mut qmove = near.command("bash");
    let mut qmove =
        qmove.args(["-c", &format!("exec {} qmove @far '{id}' 2>&-", pair.user)]).spawn().unwrap();
    near.await_state(&id, "T");
    assert_says(&pair.refused(&format!("qdel '{id}'")), "on its way");
    assert_refused(near, "qorum peer remove far", "on their way");
    near.kill("head1");
    near.start("head1");
    far.start("head1");
    assert_eq!(near.await_state(&id, "M")["Moved_To"], "1[].far");
    qmove.wait().unwrap();

    let moved = far.job("1[].far");
    assert_eq!(
        [&moved["job_state"], &moved["Job_Name"], &moved["Resource_List"]["walltime"]],
        ["H", "whole", "00:01:39"]
    );
    pair.ok("qrls '1[].far'");
    assert_eq!(far.exit_status("1[].far"), 0);
    assert_eq!(near.ok("sort out"), "kept 2\nkept 6\nkept 8");
    assert_eq!(far.ok("qselect -x"), "1[].far");

    assert_says(&pair.refused(&format!("qsub -W 'depend=afterany:{id}' -- /bin/true")), "has left");
    let first = pair.ok("qsub -- /bin/true");
    pair.ok(&format!("qsub -W depend=afterok:{first} -- /bin/true"));
    assert_says(&pair.refused(&format!("qmove @far {first}")), "dependencies");
}

#[test]
#[ignore = "needs root"]
fn routing_waits_for_room_there_passes_on_what_is_refused_and_ends_a_circle() {
    let pair = Pair::start(&["head2", "witness", "node1"]);
    let Pair { near, far, .. } = &pair;
    let routing =
        "queue_type = route, enabled = true, started = true, route_retry_time = 1, route_destinations";
    far.ok("qmgr -c 'set queue workq resources_max.ncpus = 1, max_queued = [o:PBS_ALL=1], started = false'");
    near.ok("qmgr -c 'create queue wide queue_type = execution, enabled = true, resources_min.ncpus = 2'");
    near.ok(&format!("qmgr -c 'create queue away {routing} = \"workq@far,wide\"'"));
    far.kill(&far.await_whole());

    let wide = pair.ok("qsub -q away -l ncpus=2 -- /bin/true");
    eventually("it takes the next route", || near.job(&wide)["queue"] == "wide");
    let [first, second] = [(); 2].map(|()| pair.ok("qsub -q away -- /bin/true"));
    let there = near.await_state(&first, "M")["Moved_To"].take();
    eventually("there is no room", || near.ok(&format!("tracejob {second}")).contains("max_queued"));
    pair.ok(&format!("qdel {}", there.as_str().unwrap()));
    near.await_state(&second, "M");

    far.ok(&format!("qmgr -c 'create queue round {routing} = workq'"));
    near.ok(&format!("qmgr -c 'create queue round {routing} = round@far'"));
    far.ok("qmgr -c 'set queue round route_destinations = round@site'");
    pair.ok("qsub -q round -N circling -- /bin/true");
    eventually("the circle ends", || {
        near.ok("qstat -xfw; qstat -xfw @far").contains("changed servers 8 times")
    });
}

#[test]
#[ignore = "needs root"]
fn pbs_default_sends_what_names_no_server_to_a_peer() {
    let pair = Pair::start(&[]);
    assert_eq!(pair.ok("qsub -h -- /bin/true"), "1.site");
    let far = |line| pair.ok(&format!("env PBS_DEFAULT=far {line}"));
    assert_eq!(far("qsub -h -- /bin/true"), "1.far");
    assert_eq!(far("qsub -h -q workq -- /bin/true"), "2.far");
    assert_eq!(far("qselect"), "1.far\n2.far");
    far("qdel 1");
    assert_eq!((pair.ok("qselect"), far("qselect")), ("1.site".into(), "2.far".into()));
    far("qdel --user alice");
    assert_eq!((pair.ok("qselect"), far("qselect")), ("1.site".into(), String::new()));
    assert_says(&pair.refused("env PBS_DEFAULT=far pbsnodes -a"), "PBS_DEFAULT");
}
