//! The program's own command line.

use qorum_integration_tests::{Cluster, Sandbox};

#[test]
fn the_version_is_the_same_under_every_name() {
    let sandbox = Sandbox::default();
    let version = format!("pbs_version = 23.06.06\nqorum {} (PBSPro-compatible)", env!("CARGO_PKG_VERSION"));
    sandbox.ok("ln -s .bin/qorum qstat");
    for line in ["qorum --version", "qorum qsub --version", "./qstat --version"] {
        assert_eq!(sandbox.ok(line), version);
    }
}

#[test]
fn the_help_lists_daemons_and_pbs_commands() {
    let help = Sandbox::default().ok("qorum --help");
    for name in "local server mom login qsub qstat qdel qhold qrls qselect qalter qmgr pbsnodes".split(' ') {
        assert!(help.contains(&format!("\n  {name} ")), "{name} is missing from {help}");
    }
}

#[test]
fn a_command_with_no_cluster_says_so() {
    let (_, complaint) = Sandbox::default().refused("QORUM_SOCKET=$PWD/none qorum qstat");
    assert!(
        complaint.contains("cannot connect to server") && complaint.contains("qorum local"),
        "{complaint}"
    );
}

#[test]
fn a_daemon_names_what_is_wrong_with_its_configuration() {
    let sandbox = Sandbox::default();
    assert!(sandbox.refused("qorum server --config absent.toml").1.contains("absent.toml"));
    sandbox.write("typo.toml", "data_folder = '/nowhere'");
    assert!(sandbox.refused("qorum mom --config typo.toml").1.contains("data_folder"));
}

#[test]
fn a_daemon_refuses_the_certificate_of_another_role() {
    let (_, complaint) = Cluster::start().refused("qorum server --config dir/node01/qorum.toml");
    assert!(complaint.contains("is for `qorum mom`"), "{complaint}");
}

#[test]
#[ignore = "only a release build leaves out what it does not use"]
fn slow_a_command_loads_no_library_but_libc() {
    let needed = Sandbox::default().ok("ldd .bin/qorum | awk '/=>/ {print $1}'");
    assert_eq!(needed, "libc.so.6", "each further one adds a twentieth to every qsub");
}
