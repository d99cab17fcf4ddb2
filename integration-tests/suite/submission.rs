//! What `qsub` accepts, and how it refuses the rest.

use qorum_integration_tests::Cluster;

#[test]
fn a_bad_option_gets_pbs_error_then_advice_and_stores_nothing() {
    let cluster = Cluster::start();
    let illegal = "qsub: Illegal attribute or resource value";
    for (options, code, error, advice) in [
        ("-j both", 2, "qsub: illegal -j value", "oe"),
        ("-N 'two words'", 2, "qsub: illegal -N value", "two words"),
        ("-J 5-2", 2, "qsub: illegal -J value", "5-2"),
        ("-q nowhere", 170, "qsub: Unknown queue", "workq"),
        ("-l nosuch=1", 187, "qsub: Unknown resource Resource_List.nosuch", "nosuch"),
        ("-l ncpus=many", 166, illegal, "many"),
        ("-l mem=lots", 166, illegal, "gb"),
        ("-l walltime=soon", 166, illegal, "soon"),
        ("-l select=1:ncpus=two", 166, illegal, "two"),
        ("-l ncpus=5", 188, "qsub: Job violates queue and/or server resource limits", "4"),
    ] {
        let refusal = cluster.refused(&format!("qsub {options} -- /bin/true"));
        let (first, rest) = refusal.1.split_once('\n').unwrap();
        assert!(
            refusal.0 == code && first.starts_with(error) && rest.contains(advice),
            "{options}: {refusal:?}"
        );
    }
    assert_eq!(cluster.ok("qselect -x"), "");
}

#[test]
fn a_bad_directive_is_refused_by_its_line() {
    let cluster = Cluster::start();
    for directive in [
        "mem=2000MB",
        "-j both",
        "-l mem=lots",
        "-N 'unclosed",
        "-l",
        "-q nowhere",
        "-l ncpus=99",
        "-l select=9:ncpus=4",
        "-l place=excl",
        "-l select=1,mem=1gb",
        "-l nodect=1",
        "-W run_count=3",
    ] {
        cluster.write("job.sh", format!("#!/bin/sh\n#PBS -N fine\n#PBS {directive}\ntrue\n"));
        let (_, complaint) = cluster.refused("qsub job.sh");
        assert!(complaint.split_once('\n').unwrap().1.contains("line 3"), "{directive}: {complaint}");
    }
    assert_eq!(cluster.ok("qselect -x"), "");
}

#[test]
fn hostile_values_are_refused_and_stop_nothing() {
    let cluster = Cluster::start();
    let head = cluster.pid_of("head1");
    for options in [
        r"-l $'select=1:ncpus=1\r:mem=1gb'",
        "-l select=99999999999999999999:ncpus=1",
        "-l select=4000000000:ncpus=4000000000",
        "-l mem=99999999999pb",
        "-l walltime=99999999999999999999",
        "-J 0-4294967295",
        "-J 1-9:0",
        "-M 'a@b;touch x'",
        "-M -oQ/tmp",
        r"-M $'a@b\nBcc: c@d'",
    ] {
        assert!(
            cluster.refused(&format!("qsub {options} -- /bin/true")).1.starts_with("qsub: "),
            "{options}"
        );
    }
    assert_eq!(cluster.ok("qselect -x"), "");
    assert_eq!(cluster.pid_of("head1"), head);
}

#[test]
fn a_script_with_cr_lf_is_refused_by_name_or_runs() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "#!/bin/sh\r\n#PBS -N dos\r\nexit 0\r\n");
    let outcome = cluster.run("qsub -W block=true job.sh");
    let refused = outcome.stdout.is_empty() && outcome.stderr.contains("line end");
    assert!(refused || outcome.code == Some(0), "{outcome:?}");
}

#[test]
fn only_a_directive_is_joined_to_its_next_line() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "#PBS -N joined \\\n-A account\n# a comment \\\necho ran >>$PBS_O_WORKDIR/ran\n");
    let job = cluster.job(&cluster.ok("qsub -W block=true job.sh"));
    assert_eq!([&job["Job_Name"], &job["Account_Name"]], ["joined", "account"]);
    assert_eq!(cluster.read("ran"), "ran\n");
}

#[test]
fn a_file_name_is_never_grounds_for_refusal() {
    let cluster = Cluster::start();
    for name in [".task.run", "two words.sh", "7", "é.sh", &"n".repeat(250)] {
        cluster.write(name, "true");
        assert_eq!(cluster.job(&cluster.ok(&format!("qsub -h '{name}'")))["job_state"], "H");
    }
}

#[test]
fn an_explicit_variable_wins_and_may_hold_commas() {
    let cluster = Cluster::start();
    cluster.ok(r#"n=1 qsub -W block=true -o out -V -v "list='a,b,c',n=2" -- /bin/sh -c 'echo $list $n'"#);
    assert_eq!(cluster.read("out"), "a,b,c 2\n");
}

#[test]
fn an_exported_function_can_be_called_in_the_job() {
    let cluster = Cluster::start();
    cluster.write("job.sh", "#!/bin/bash\n#PBS -V\n#PBS -S /bin/bash\ngreet >$PBS_O_WORKDIR/greeting\n");
    cluster.ok("greet() {\n  echo 'one, \"two\"'\n  echo three\n}\nexport -f greet; qsub -W block=true -e err job.sh");
    assert_eq!(cluster.read("greeting"), "one, \"two\"\nthree\n");
    // It need not be empty: the user's profile may print what it likes.
    assert!(!cluster.read("err").contains("greet"), "{}", cluster.read("err"));
}

#[test]
fn a_short_request_cannot_cause_endless_work() {
    let cluster = Cluster::start();
    cluster.ok("qsub -h -J 1-1000000 -- /bin/true");
    for (command, code, advice) in [
        ("qdel '1[1-499999:2,1]'", 1, "not a job id"),
        ("qsub -J 1-499999:2,1 -- /bin/true", 2, "10,000 indices"),
        ("qdel $(seq -f '1[%.f-3000000]' 2000001 2000020)", 156, "limit is 10000000"),
        ("qstat $(seq -f '1[%.f-3000000]' 2000001 2000020)", 156, "limit is 10000000"),
        ("qalter -W Priority=$(printf %0100000d 0) $(seq 2000)", 156, "settings times jobs"),
        ("qsub -A $(printf %05000d 0) -- /bin/true", 2, "4096 bytes"),
        ("qsub -S $(seq -s, -f /bin/sh@n%.f 1000) -- /bin/true", 2, "4096 bytes"),
        ("qalter -l $(printf %0100000d 0)=1 1", 187, "there is no resource"),
    ] {
        let (status, complaint) = cluster.refused(command);
        assert!(status == code && complaint.contains(advice), "{command}: {status} {complaint}");
        assert!(complaint.lines().all(|line| line.len() < 500), "{command}");
    }
}

#[test]
fn qalter_unsets_with_an_empty_value() {
    let cluster = Cluster::start();
    let id = cluster.ok("qsub -h -A lab -P ocean -l walltime=10,ncpus=2 -- /bin/true");
    cluster.ok(&format!("qalter -A '' -P '' -l walltime=,ncpus= {id}"));
    let job = cluster.job(&id);
    assert!(job["Account_Name"].is_null(), "{job:#}");
    assert_eq!([&job["project"], &job["Resource_List"]["walltime"]], ["_pbs_project_default", "24:00:00"]);
    assert_eq!(job["Resource_List"]["ncpus"], 1);
}

#[test]
fn qalter_places_a_job_that_gave_no_select() {
    let cluster = Cluster::start();
    let id = cluster.ok("qsub -h -l ncpus=2 -- /bin/true");
    cluster.ok(&format!("qalter -l place=excl {id} && qalter -l ncpus=3 {id}"));
    let resources = &cluster.job(&id)["Resource_List"];
    assert!(resources["place"] == "excl" && resources["ncpus"] == 3, "{resources:#}");
}
