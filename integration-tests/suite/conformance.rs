//! Qorum answers as OpenPBS did.

use std::{env, path::Path};

use qorum_integration_tests::conformance::{cases, replay_all};

const PASSING: &str = include_str!("../conformance/passing.txt");

/// `CASES` names other folders or cases to try, such as `listing admin/qrun.t`, or `.` for all.
#[test]
#[ignore = "needs root"]
fn the_listed_cases_pass() {
    let list = env::var("CASES").unwrap_or_else(|_| PASSING.to_owned());
    let names = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let cases: Vec<_> =
        names.flat_map(|name| cases(&Path::new("integration-tests/conformance/cases").join(name))).collect();
    let failures = replay_all(&cases);
    println!(
        "{}conformance: {} passed, {} failed",
        failures.concat(),
        cases.len() - failures.len(),
        failures.len()
    );
    assert!(failures.is_empty() && !cases.is_empty(), "`-` is OpenPBS's answer and `+` is Qorum's");
}
