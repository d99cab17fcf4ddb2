//! What goes beside the program: links, man pages, completions, and what systemd and tools look for.

use std::os::unix::net::{UnixDatagram, UnixStream};

use qorum_client::COMMANDS;
use qorum_integration_tests::{PATIENCE, Sandbox, Site, assert_says};

#[test]
fn links_are_made_once_and_replace_no_other_program() {
    let sandbox = Sandbox::default();
    for _ in 0..2 {
        sandbox.ok("qorum links bin");
        assert_eq!(sandbox.ok("ls bin | wc -l"), COMMANDS.len().to_string());
    }
    assert_says(&sandbox.ok("bin/qdel --help"), "usage: qdel");

    sandbox.ok("mkdir other && echo theirs >other/qstat");
    assert_says(&sandbox.refused("qorum links other").1, "other/qstat is another program");
    assert_eq!(sandbox.ok("ls other; cat other/qstat"), "qstat\ntheirs");
}

#[test]
fn every_command_has_a_man_page_with_the_words_of_its_help() {
    let sandbox = Sandbox::default();
    sandbox.ok("qorum manuals share");
    let letters = |text: &str| text.replace("\\*(Aq", "").replace(|c: char| !c.is_alphanumeric(), "");
    for name in COMMANDS.iter().map(|command| command.name).chain(["jobs", "report", "attach"]) {
        let is_linked = COMMANDS.iter().any(|command| command.name == name);
        let page = sandbox.read(&format!("share/man/man1/{}{name}.1", if is_linked { "" } else { "qorum-" }));
        let page = letters(&page);
        for word in
            sandbox.ok(&format!("qorum {name} --help")).split_whitespace().filter(|word| *word != "usage:")
        {
            assert!(page.contains(&letters(word)), "{word} is not in the page of {name}");
        }
    }
    assert_says(&sandbox.read("share/man/man1/qorum-local.1"), "How many nodes to start");
}

#[test]
fn bash_completes_options_and_subcommands() {
    let sandbox = Sandbox::default();
    sandbox.ok("qorum manuals share");
    let complete = |words: &str| {
        sandbox.ok(&format!(
            "COMP_WORDS=({words}) && COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) &&
             . share/bash-completion/completions/$COMP_WORDS &&
             _$COMP_WORDS $COMP_WORDS ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}} && echo ${{COMPREPLY[*]}}"
        ))
    };
    assert_eq!(complete("qdel --d"), "--dry-run");
    assert_eq!(complete("qsub --t"), "--test-only");
    assert_eq!(complete("qorum doc"), "doctor");
    assert_eq!(complete("qorum jobs --wa"), "--wasteful");
    assert_says(&sandbox.read("share/zsh/site-functions/_qsub"), "'*-q+[its queue]");
}

#[test]
fn each_daemon_tells_systemd_when_it_serves() {
    let site = Site::with(&["node1"]);
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    for host in ["head1", "login", "node1"] {
        site.kill(host);
        site.launch(host, &[("NOTIFY_SOCKET", site.path("notify"))]);
        let mut message = [0; 64];
        let length = systemd.recv(&mut message).unwrap();
        assert_eq!(message[..length].trim_ascii(), b"READY=1");
        UnixStream::connect(site.path(format!("{host}/run/relay.sock"))).unwrap();
    }
}

#[test]
fn a_local_cluster_describes_itself_as_pbs_does() {
    let line = r#"server=$PBS_SERVER; . $PBS_CONF_FILE; [ $PBS_SERVER = $server ] && echo 1.$server && $PBS_EXEC/bin/qsub -h -- /bin/true"#;
    let said = Sandbox::default().ok(&format!("PBS_DEFAULT=other qorum local -- sh -c '{line}'"));
    let (expected, id) = said.split_once('\n').unwrap();
    assert_eq!(id, expected);
}
