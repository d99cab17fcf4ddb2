//! Output and staging through the submitting host, since the nodes of a `Site` share no path of a sandbox.

use super::*;

#[test]
fn files_folders_and_patterns_are_staged_and_nothing_is_left_on_the_node() {
    let site = site_with("");
    site.ok("mkdir -p in/deep results node && echo one >in/deep/one && ln -s deep/one in/link && chmod 751 in/deep/one");
    let (here, node) = (site.path("").display().to_string(), site.path("node").display().to_string());
    let options = format!(
        "-W stagein={node}/data@login:{here}in -W 'stageout={node}/*.dat@localhost:{here}results,{node}/tree@login:{here}copy'"
    );
    let script = format!(
        "cd {node}; stat -c %a data/deep/one; cat data/link | tee a.dat >b.dat; mkdir -p tree/x; seq 300000 >tree/x/y"
    );
    assert_eq!(site.output_of("job", &options, &script), "751");
    assert_eq!(
        site.ok("cat results/a.dat results/b.dat in/link; wc -l <copy/x/y; ls -A node results"),
        "one\none\none\n300000\nnode:\n\nresults:\na.dat\nb.dat"
    );
}

#[test]
fn a_file_that_is_staged_onto_itself_is_not_lost() {
    let site = site_with("");
    site.ok("mkdir real && ln -s real alias && echo input >real/in");
    let options = "-W stagein=$PWD/real/in@login:$PWD/alias/in -W stageout=$PWD/real/a@login:$PWD/alias/a,$PWD/real/b@login:$PWD/real/b";
    site.output_of("job", options, "cd $PBS_O_WORKDIR/real; cp in a; cp in b");
    assert_eq!(site.ok("cat real/in real/a real/b"), "input\ninput\ninput");
}

#[test]
fn what_cannot_be_staged_is_named_and_kept() {
    let site = site_with("");
    let lacking = site.submit("lacking", "-W stagein=$PWD/local@login:$PWD/absent", "true");
    let comment = site.await_state(&lacking, "H")["comment"].to_string();
    assert!(
        comment.contains("cannot stage in login:") && comment.contains("absent: No such file"),
        "{comment}"
    );
    assert_eq!(site.node("node1")["state"], "free");

    for (target, cause) in
        [("login:$PWD/absent/out", "No such file|not found"), ("head1:$PWD/out", "nor a login host")]
    {
        let id = site.submit(
            "job",
            &format!("-W stageout=$PWD/result@{target}"),
            "echo precious >$PBS_O_WORKDIR/result",
        );
        site.await_state(&id, "F");
        site.ok(&format!("qstat -xfw {id} | grep -E 'cannot stage out node1:.*/result to .*({cause})'"));
        assert_eq!(site.ok("cat result; ls | grep -cx out; true"), "precious\n0");
    }
}

#[test]
fn output_waits_for_its_host_and_is_kept_if_it_cannot_be_written_there() {
    let site = site_with("");
    let job = site.start_gated("job");
    site.kill("login");
    job.let_exit(0);
    eventually("it has exited", || {
        site.ok(&format!("{} qstat -f {}", "QORUM_SOCKET=head1/run/relay.sock", job.id))
            .contains("job_state = E")
    });
    site.start("login");
    job.finish(0);
    assert_eq!(site.read("job.out"), "job began\n");

    let id = site.ok("qsub -W block=true -j oe -o absent/out -- echo precious");
    assert_says(&site.comment(&id), "absent/out: No such file");
    let kept = site.comment(&id).split_once("output kept in node1:").unwrap().1.to_owned();
    assert_eq!(site.read(&kept), "precious\n");
}

#[test]
fn options_shape_output_that_goes_through_its_host() {
    let site = site_with("");
    site.ok("mkdir logs; echo 'echo out; echo err >&2' >job.sh");
    let run = |options: &str| site.ok(&format!("qsub -W block=true {options} -- sh $PWD/job.sh"));
    let id = run("-o logs -e logs/ -W umask=027");
    assert_eq!(site.ok(&format!("cd logs; cat {id}.OU {id}.ER; stat -c %a *")), "out\nerr\n640\n640");
    run("-o both -e both");
    run("-k oed -o direct -j oe");
    run("-R e -o kept -e dropped");
    assert_eq!(site.ok("cat both direct kept; ls | grep -c dropped; true"), "out\nerr\nout\nerr\nout\n0");
}

#[test]
fn qpeek_shows_what_is_there_and_follows_to_the_end() {
    let cluster = Cluster::start();
    let id = cluster.submit("job", "", &format!("echo first; echo trouble >&2; {}; seq 100000", until("go")));
    eventually("it is shown", || cluster.run(&format!("qpeek -e {id}")).stdout == "trouble\n");
    assert_eq!(cluster.ok(&format!("qpeek {id}")), "first");
    let followed = cluster.ok(&format!("qpeek -f {id} | {{ read -r line; touch go; cat; }}"));
    assert_eq!(followed, cluster.ok("seq 100000"));
    cluster.await_state(&id, "F");
    assert_eq!(cluster.refused(&format!("qpeek {id}")).0, 35);
}

#[test]
fn two_names_for_one_file_get_the_output_and_then_the_errors() {
    let cluster = Cluster::start();
    cluster.ok("mkdir sub; echo old >log; qsub -W block=true -o log -e sub/../log -- /bin/sh -c 'echo out; echo err >&2'");
    assert_eq!(cluster.read("log"), "out\nerr\n");
}

#[test]
fn patterns_stage_any_names_from_any_folder_and_folders_keep_their_mode() {
    let cluster = Cluster::start();
    cluster.ok(r"mkdir -p 'job[1]' results; cd 'job[1]'; mkdir -m 775 many.out; touch $'caf\351.out' $'\351' .hidden.out; cd many.out; touch $(seq 1100)");
    cluster.exit_status(&cluster.submit(
        "job",
        "-d 'job[1]' -W \"stageout=*.out@localhost:$PWD/results/\"",
        "true",
    ));
    assert_eq!(
        cluster.ok("find results -type f | wc -l; stat -c %a results/many.out; ls -A 'job[1]' | wc -l"),
        "1101\n775\n2"
    );
}
