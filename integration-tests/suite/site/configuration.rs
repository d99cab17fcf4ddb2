//! A host's TOML file and credentials, and what is said when they are wrong.

use qorum_integration_tests::Site;

use super::*;

const SERVER: &str = "qorum server --config head1/qorum.toml";

#[test]
fn a_mistake_in_the_file_is_named_by_its_key() {
    let site = Site::with(&[]);
    assert_refused(&site, "qorum server --config absent.toml", "absent.toml");
    let good = site.read("head1/qorum.toml");
    let address = config_of(&site, "head1").server.listen;
    let with = |key: &str, line: &str| {
        let replaced = |old: &str| if old.starts_with(key) { line.to_owned() } else { old.to_owned() };
        good.lines().map(replaced).collect::<Vec<_>>().join("\n")
    };
    for (file, expected) in [
        (format!("colour = 'red'\n{good}"), "unknown field `colour`"),
        (format!("{good}lisen = '{address}'"), "unknown field `lisen`"),
        (format!("{good}[node]\nncpus = 'many'"), "ncpus = 'many'"),
        (format!("{good}[node]\nncpus = 0"), "`node.ncpus`"),
        (with("data_dir", "data_dir = 'here'"), "`data_dir`"),
        (with("run_dir", "run_dir = 7"), "run_dir = 7"),
        (with("name", ""), "missing field `name`"),
        (with("address", "address = '127.0.0.1'"), "`heads.address`"),
        (with("listen", "listen = '127.0.0.1:70000'"), "`server.listen`"),
        (with("administrators", "administrators = ['ana']"), "`server.administrators`"),
        (format!("{good}certificate_lifetime = 'long'"), "certificate_lifetime = 'long'"),
        (format!("{good}certificate_lifetime = '1'"), "`server.certificate_lifetime`"),
        (format!("{good}certificate_lifetime = '99999999:00:00'"), "certificate_lifetime"),
    ] {
        site.write("wrong.toml", file);
        let complaint = site.refused("qorum server --config wrong.toml").1;
        assert_says(&complaint, "wrong.toml");
        assert_says(&complaint, expected);
    }
    assert_refused(&site, SERVER, "a server is running");

    site.kill("head1");
    site.write("head1/qorum.toml", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    site.start("head1");
    assert_eq!(site.await_leader(), "head1");
}

#[test]
fn damaged_credentials_are_named() {
    let site = Site::default();
    site.set_up("qorum init --name head1", "head1");
    site.ok("cp -r head1/data/tls whole");
    for (damage, expected) in [
        ("rm host.pem", "cannot read host.pem"),
        (": >host.pem", "host.pem holds no Qorum certificate"),
        ("truncate -s -100 host.pem", "host.pem holds no key"),
        (": >ca.pem", "ca.pem holds no certificate"),
        (": >ca.key", "ca.key"),
    ] {
        site.ok(&format!("cp whole/* head1/data/tls; cd head1/data/tls; {damage}"));
        assert_refused(&site, SERVER, expected);
    }
}
