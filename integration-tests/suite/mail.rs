//! Mail about jobs, through a stand-in for `sendmail`.

use qorum_integration_tests::{Cluster, Sandbox, Site, assert_says, eventually};

/// It takes a message only while there is no file `jammed`.
fn install_mailer(sandbox: &Sandbox) {
    let script = "cd \"$(dirname \"$0\")\" || exit\n\
                  while [ -e jammed ]; do echo >waiting; sleep 0.05; done\n\
                  message=$(cat) && [ -n \"$message\" ] && printf '%s\\n' \"--- $*\n$message\" >>mail\n";
    sandbox.write("mailer.txt", format!("#!/bin/sh\n{script}"));
    sandbox.ok("install mailer.txt mailer; : >mail; qmgr -c \"set server mailer = $PWD/mailer, mail_from = pbs@example.org\"");
}

/// Once the message that says `last` has come.
fn messages(sandbox: &Sandbox, last: &str) -> Vec<String> {
    eventually(&format!("a message says {last}"), || sandbox.read("mail").contains(last));
    sandbox.read("mail").split("--- ").skip(1).map(String::from).collect()
}

#[test]
fn each_point_sends_its_message_and_n_sends_none() {
    let cluster = Cluster::start();
    install_mailer(&cluster);
    for (name, options, script) in [
        ("quiet", "-m n -l walltime=1", "sleep 60"),
        ("usual", "", "exit 1"),
        ("both", "-m be -M ada@example.org,ben", "exit 3"),
        ("array", "-m e -J 1-2", "true"),
        ("each", "-m ej -J 5", "true"),
        ("overrun", "-l walltime=1", "sleep 60"),
    ] {
        cluster.exit_status(&cluster.submit(name, options, script));
    }
    let (messages, host) = (messages(&cluster, "overrun"), qorum_integration_tests::host());
    let server = cluster.ok("qselect -x -N both").replace("3.", "");
    let head = format!(
        "-f pbs@example.org ada@example.org ben\nTo: ada@example.org,\n ben\nSubject: PBS JOB 3.{server}\n\nPBS Job Id: 3.{server}\nJob Name:   both\n"
    );
    assert_eq!(messages[0], format!("{head}Begun execution\n"));
    assert_says(
        &messages[1],
        &format!("{head}Execution terminated\nExit_status=3\nresources_used.cpupercent="),
    );
    assert_eq!(messages.len(), 6, "{messages:#?}");
    for (message, job) in messages[2..].iter().zip(["4[]", "5[5]", "5[]", "6"]) {
        assert_says(message, &format!("@{}", host.split('.').next().unwrap()));
        assert_says(message, &format!("Subject: PBS JOB {job}."));
    }
    assert_says(&messages[5], "Aborted by PBS Server\nJob exceeded resource walltime\nExit_status=-29");
}

#[test]
fn removing_many_jobs_sends_one_message_and_a_jammed_mailer_stops_nothing() {
    let cluster = Cluster::start();
    install_mailer(&cluster);
    cluster.write("jammed", "");
    cluster.submit("early", "-m b", "true");
    cluster.await_file("waiting");
    cluster.ok("id=$(qsub -h -- /bin/true); for _ in $(seq 100); do qsub -W depend=afterok:$id -- /bin/true; done; qdel $id");
    assert_eq!(cluster.output_of("job", "", "echo ran"), "ran");
    cluster.ok("rm jammed");
    let messages = messages(&cluster, "and 99 more");
    assert_eq!(messages.len(), 2);
    assert_says(&messages[1], "Aborted by PBS Server\nJob deleted as result of dependency on job 2.");
}

#[test]
fn a_new_leader_sends_what_is_left_and_not_what_is_sent() {
    let site = Site::with(&["head2", "witness", "node1"]);
    install_mailer(&site);
    site.submit("sent", "-m b", "true");
    messages(&site, "sent");
    site.write("jammed", "");
    let id = site.submit("left", "-m be", "true");
    // The next letter is taken up only once the first is on record as sent.
    site.await_file("waiting");
    site.exit_status(&id);
    site.kill("head1");
    site.ok("rm jammed");
    let messages = messages(&site, "Execution terminated");
    assert_eq!(messages.iter().filter(|message| message.contains("Job Name:   sent")).count(), 1);
    assert!(messages.iter().any(|message| message.contains("left\nBegun")), "{messages:#?}");
}
