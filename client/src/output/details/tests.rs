use jiff::tz::TimeZone;
use proptest::prelude::*;
use qorum_common::attribute::{Key, job};
use serde_json::{Value, json};

use super::*;
use crate::{output::row, seeded};

fn listed(object: Object, format: Format, rows: &[Row]) -> String {
    let mut details = Details { clock: Clock::in_zone(TimeZone::UTC), ..Details::new(object, format, true) };
    let mut out = Output::default();
    rows.iter()
        .for_each(|row| details.row(&mut out, &Reply { server: "head".into(), ..Reply::default() }, row));
    details.finish(&mut out, Some("head"));
    out.text().to_owned()
}

fn jumbled_job() -> Row {
    let attributes = [
        (job::VARIABLES, "", "run=007\0list=a,b|c\n\0"),
        (job::RESOURCES, "ncpus", "4"),
        (Key(55), "", "from a later version"),
        (job::CTIME, "", "1798881373"),
        (job::RESOURCES, "mem", "2gb"),
        (job::NAME, "", "123"),
    ];
    row("1.head", &attributes)
}

#[test]
fn text_is_in_the_order_of_the_table() {
    let expected = "Job Id: 1.head
    Job_Name = 123
    ctime = Sat Jan  2 09:16:13 2027
    Resource_List.mem = 2gb
    Resource_List.ncpus = 4
    Variable_List = run=007,list=a\\,b|c\\n\n\n";
    assert_eq!(listed(Object::Job, Format::Text, &[jumbled_job()]), expected);
}

#[test]
fn delimited_values_take_one_line() {
    let expected = "Job Id: 1.head|Job_Name=123|ctime=Sat Jan  2 09:16:13 2027|Resource_List.mem=2gb\
                    |Resource_List.ncpus=4|Variable_List=run=007,list=a\\,b\\|c\\n\n";
    assert_eq!(listed(Object::Job, Format::Dsv(b"|".into()), &[jumbled_job()]), expected);
}

#[test]
fn json_types_come_from_the_attribute() {
    let last = row("2.head", &[(job::RESOURCES_USED, "cput", "00:00:01"), (job::RESOURCES, "ncpus", "1")]);
    let rows = [jumbled_job(), last, row("3.head", &[])];
    let document: Value = serde_json::from_str(&listed(Object::Job, Format::Json, &rows)).unwrap();
    let expected = json!({
        "1.head": {
            "Job_Name": "123",
            "ctime": "Sat Jan  2 09:16:13 2027",
            "Resource_List": {"mem": "2gb", "ncpus": 4},
            "Variable_List": {"run": "007", "list": "a,b|c\n"},
        },
        "2.head": {"resources_used": {"cput": "00:00:01"}, "Resource_List": {"ncpus": 1}},
        "3.head": {},
    });
    assert_eq!(document["Jobs"], expected);
}

#[test]
fn json_lists_each_job_of_a_node_once() {
    let node = row("n1", &[(node::JOBS, "", "1.head/0, 2[3].head/1, 1.head/2"), (node::LAST_USED, "", "17")]);
    let document: Value = serde_json::from_str(&listed(Object::Node, Format::Json, &[node])).unwrap();
    assert_eq!(document["nodes"]["n1"], json!({"jobs": ["1.head", "2[3].head"], "last_used_time": 17}));
}

fn folded(name: &str, value: &str) -> String {
    let mut out = Output::default();
    push_folded(&mut out, value.as_bytes(), name.len() + 7);
    out.text().to_owned()
}

#[test]
fn long_values_fold_where_pbs_folds_them() {
    let counts = "Transit:0 Queued:1 Held:0 Waiting:0 Running:3 Exiting:0 Begun\n\t:1 ";
    let variables = "PBS_O_HOME=/home/alice,PBS_O_LANG=C.UTF-8,\n\tPBS_O_LOGNAME=alice,\n\t\
                     PBS_O_PATH=/opt/pbs/bin:/usr/local/bin:/usr/bin:/bin,\n\tPBS_O_SHELL=/bin/bash";
    for (name, expected) in [("state_count", counts), ("Variable_List", variables)] {
        assert_eq!(folded(name, &expected.replace("\n\t", "")), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn unfolding_gives_back_the_value(value in "([a-cé ]{0,100},?){0,5}") {
        prop_assert_eq!(folded("comment", &value).replace("\n\t", ""), value);
    }
}
