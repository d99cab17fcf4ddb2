//! The site's prologue, epilogue and health check.

use qorum_integration_tests::this_user;

use super::*;

fn install(site: &Site, name: &str, body: &str) {
    site.write("new", format!("#!/bin/sh\ncd {}\n{body}\n", site.path("").display()));
    site.ok(&format!("chmod 755 new && mv new {name}"));
}

fn await_offline(site: &Site, node: &str) -> String {
    eventually("it is offline", || site.node(node)["state"].as_str().unwrap().contains("offline"));
    site.node(node)["comment"].as_str().unwrap().into()
}

#[test]
fn the_prologue_and_the_epilogue_frame_a_job_with_the_arguments_of_pbs() {
    let site = Site::with(&[]);
    install(&site, "prologue", "echo \"before $1 $2 $#\"; sleep 20 >/dev/null 2>&1 & echo $! >helper");
    install(&site, "epilogue", "echo \"after $4 $8 $9 ${10}\"; echo \"$6 $7\" >usage");
    site.add_with("node1", "prologue = '$PWD/prologue'\nepilogue = '$PWD/epilogue'");
    let id = site.submit("job", "-A lab -l walltime=99", "echo during; exit 3");
    assert_eq!(site.exit_status(&id), 3);
    let helper = process_in(&site, "helper");
    assert!(helper.is_running(), "what a prologue starts is not the job's");
    helper.kill();
    assert_eq!(
        site.read("job.out"),
        format!("before {id} {} 3\nduring\nafter job workq lab 3\n", this_user().name)
    );
    assert_says(&site.read("usage"), "walltime=00:01:39 cput=00:00:00,mem=");
}

#[test]
fn a_node_whose_prologue_fails_or_hangs_takes_itself_offline_and_eats_no_job() {
    let site = Site::with(&[]);
    for (node, body) in [("node1", "echo checking; echo no /work >&2; exit 1"), ("node2", "exec sleep 60")] {
        install(&site, &format!("{node}.sh"), body);
        site.add_with(node, &format!("prologue = '$PWD/{node}.sh'\nscript_time_limit = '2'"));
    }
    site.add("node3");
    let id = site.ok("qsub -r n -J 1-30 -j oe -o /dev/null -- /bin/true");
    assert_eq!(site.exit_status(&id), 0);
    assert_says(&await_offline(&site, "node1"), "node1.sh failed (exit status: 1): no /work");
    assert_says(&await_offline(&site, "node2"), "node2.sh took over 2 seconds");

    install(&site, "node1.sh", "true");
    site.ok("pbsnodes -r node1");
    assert_eq!(site.output_of("job", "-l host=node1", "echo ran"), "ran");
}

#[test]
fn a_failing_epilogue_takes_the_node_offline_and_leaves_the_jobs_result_alone() {
    let site = Site::with(&[]);
    install(&site, "epilogue", "true");
    site.ok("chmod o+w epilogue");
    site.add_with("node1", "epilogue = '$PWD/epilogue'");
    assert_eq!(site.output_of("job", "", "echo ran"), "ran");
    assert_says(&await_offline(&site, "node1"), "other users could change it");
}

#[test]
fn a_job_can_be_deleted_during_its_prologue() {
    let site = Site::with(&[]);
    install(&site, "prologue", "echo $$ >begun; exec sleep 60");
    site.add_with("node1", "prologue = '$PWD/prologue'\nscript_time_limit = '600'");
    let job = site.submit_gated("job", "");
    let prologue = process_in(&site, "begun");
    site.ok(&format!("qdel {}", job.id));
    site.await_state(&job.id, "F");
    prologue.await_end();
    assert!(job.runs().is_empty() && site.node("node1")["state"] == "free");
}

#[test]
fn a_node_is_offline_for_as_long_as_its_health_check_fails() {
    let site = Site::with(&[]);
    install(&site, "check", "! cat fault 2>/dev/null");
    site.add_with("node1", "health_check = '$PWD/check'\nhealth_interval = '1'");
    let running = site.start_gated("running");
    site.write("fault", "fan 2 has stopped\n");
    assert_says(&await_offline(&site, "node1"), "check failed (exit status: 1): fan 2 has stopped");
    let waiting = site.submit_gated("waiting", "");
    running.finish(0);
    site.kill("node1");
    site.start("node1");
    eventually("it is back", || site.node("node1")["state"] == "offline");
    assert_eq!(site.job(&waiting.id)["job_state"], "Q");
    site.ok("rm fault");
    waiting.finish(0);
    assert!(site.node("node1")["comment"].is_null());
}
