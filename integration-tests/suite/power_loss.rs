//! A printed id outlives a power cut, which takes with it all that the kernel had not written.

use std::collections::BTreeSet;

use qorum_integration_tests::guest::Guest;

const CUTS: usize = 20;
/// Makes every kind of sync do nothing.
const NO_SYNC: &str = "/usr/lib/x86_64-linux-gnu/libeatmydata.so";
/// The `sync` is a static program, which nothing is preloaded into. It leaves only the burst at risk.
const LIST_THEN_SUBMIT: &str = r#"qorum local --ncpus 1 --mem 512mb --dir /disk/cluster -- sh -c '
    qselect -x >/tmp/kept && sed "s/^/kept /" /tmp/kept && sync && echo listed || exit
    for submitter in 1 2 3 4; do
        while id=$(qsub -h -- /bin/true); do echo "printed $id"; done &
    done
    wait'
"#;
/// Says what a cluster that does not start is doing.
const WATCHDOG: &str = "(sleep 40; [ -e /tmp/kept ] || { top -bn1 -H; tail /disk/cluster/*/log; }) &";

/// The ids that were printed and then missing, at the first boot that lacks any.
fn lost_in_power_cuts(guest: &Guest) -> BTreeSet<String> {
    let mut printed = BTreeSet::new();
    for cuts in 0..=CUTS {
        let (mut console, mut kept) = (guest.boot(), BTreeSet::new());
        loop {
            let line = console.next().expect("the cluster starts after a power cut");
            match line.strip_prefix("kept ") {
                Some(id) => assert!(kept.insert(id.to_owned()), "{id} is listed twice"),
                None if line == "listed" => break,
                None => eprintln!("guest: {line}"),
            }
        }
        println!("after {cuts} cuts: {} ids printed, {} jobs kept", printed.len(), kept.len());
        if cuts == CUTS || !printed.is_subset(&kept) {
            return &printed - &kept;
        }
        let cut_at = printed.len() + 20 + cuts * 37 % 130;
        while let Some(line) = console.next() {
            let id = line.strip_prefix("printed ").unwrap_or_else(|| panic!("the guest says: {line}"));
            assert!(printed.insert(id.to_owned()), "{id} was printed twice");
            if printed.len() == cut_at {
                console.cut_power();
            }
        }
        assert!(printed.len() >= cut_at, "the guest ended by itself");
    }
    unreachable!("the last boot returns")
}

#[test]
#[ignore = "slow"]
fn slow_twenty_power_cuts_lose_no_printed_id() {
    assert_eq!(
        lost_in_power_cuts(&Guest::build(&format!("{WATCHDOG}\n{LIST_THEN_SUBMIT}"), &[])),
        BTreeSet::new()
    );
}

#[test]
#[ignore = "slow"]
fn slow_power_cuts_lose_printed_ids_once_the_sync_is_taken_out() {
    let guest = Guest::build(&format!("LD_PRELOAD={NO_SYNC} {LIST_THEN_SUBMIT}"), &[NO_SYNC]);
    let lost = lost_in_power_cuts(&guest);
    println!("{} ids lost", lost.len());
    assert!(!lost.is_empty(), "these cuts cannot tell whether anything is synced");
}
