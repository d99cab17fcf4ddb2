//! The names by which tools ask for a server, and find it.

use super::*;

#[test]
fn a_heads_name_means_its_cluster_wherever_a_server_is_named() {
    let site = Site::with(&["node1"]);
    for (number, name) in (1..).zip(["site", "head1", "HEAD1.example.org:15001", "localhost", "head1,head2"])
    {
        let id = format!("{number}.site");
        assert_eq!(site.ok(&format!("PBS_DEFAULT={name} PBS_SERVER=other qsub -h -- /bin/true")), id);
        assert_says(&site.ok(&format!("export PBS_SERVER={name}; pbsnodes -a && qstat {number}")), &id);
    }
    assert_eq!(
        site.ok("qsub -h -q workq@head1 -- /bin/true; qsub -h -q @head1 -- /bin/true"),
        "6.site\n7.site"
    );
    assert_says(
        &site.ok("qstat -B head1; qstat -Q @head1; qmgr -c 'list server' head1; qstat @head1"),
        "7.site",
    );
    site.ok("qdel 1.head1 2.site@head1 3@head1 4.head1@head1 5 6 7");
    assert_eq!(site.ok("qselect"), "");
}

#[test]
fn nothing_meant_for_another_server_is_done_here() {
    let site = Site::with(&[]);
    let id = site.ok("qsub -h -- /bin/true");
    for line in ["qsub -- /bin/true", "qdel 1", "qstat", "pbsnodes -a", "qmgr -c 'create queue q'", "showq"] {
        assert_refused(&site, &format!("PBS_DEFAULT=other {line}"), "PBS_DEFAULT or PBS_SERVER names other");
    }
    assert_eq!(site.ok("qselect"), id);
    let naming_it = "qmgr -c 'list server' site && qstop workq@site && qstat 1.site";
    assert_says(&site.ok(&format!("export PBS_DEFAULT=other; {naming_it}")), &id);
    assert_refused(&site, "PBS_SERVER=,other qstat", "names other");
}

#[test]
fn each_host_has_a_pbs_conf_and_each_job_its_server() {
    let site = Site::with(&["node1"]);
    let conf = |host| {
        site.ok(&format!(". {host}/run/pbs.conf; echo $PBS_SERVER $PBS_EXEC $PBS_START_SERVER$PBS_START_MOM"))
    };
    assert_eq!(
        ["head1", "login", "node1"].map(conf),
        ["10", "00", "01"].map(|starts| format!("site /opt/pbs {starts}"))
    );
    let seen =
        site.output_of("job", "-v PBS_DEFAULT=head1,PBS_SERVER=head1", "echo $PBS_SERVER/$PBS_DEFAULT");
    assert_eq!(seen.trim_end(), "site/");
}

#[test]
fn a_tool_that_polls_gets_whole_ids_and_no_notice() {
    let site = Site::named("a-server-with-a-long-name", &[]);
    let id = site.ok("qmgr -c 'set server comment = Notice' && qsub -h -- /bin/true");
    assert_eq!(site.ok("qstat 1 | tail -n +3 | cut -d ' ' -f 1"), id);
    assert_eq!(site.ok("qstat -a | tail -n 1 | cut -d ' ' -f 1"), id);
    assert_eq!(site.ok("qstat | sed -n 1p"), "Notice");
}

#[test]
fn an_id_may_keep_its_line_end_and_a_submitted_path_outlasts_the_profile() {
    let site = Site::with(&["node1"]);
    site.ok("qsub -h -- /bin/true");
    let after = site.ok(r"qstat $'1.site\n' >/dev/null && qsub -W depend=afterany:$'1.site\n' -- /bin/true && qdel $' 1.site\r\n'");
    site.await_state(&after, "F");
    site.ok("mkdir tools && printf '#!/bin/sh\\necho found' >tools/tool && chmod +x tools/tool");
    assert_eq!(site.output_of("job", "-v PATH=$PWD/tools:/usr/bin:/bin", "tool"), "found");
}
