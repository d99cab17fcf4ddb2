//! The parsers give the right values, read back what they write, and survive anything.

use proptest::{prelude::*, test_runner::RngSeed};
use qorum_common::{
    attribute::{self, Attributes, Entry, Key, Kind, Object},
    catalogue::{self, Catalogue},
    depend::{self, Condition, Relation},
    duration::Seconds,
    indices::Indices,
    job_id::JobRef,
    nearest, path_variables,
    place::{Arrangement, Place},
    recurrence, resource,
    select::Select,
    signal::Signal,
    size::Size,
    staging, torque,
};

const OBJECTS: [Object; 7] = [
    Object::Reservation,
    Object::Sched,
    Object::Resource,
    Object::Job,
    Object::Queue,
    Object::Node,
    Object::Server,
];

#[test]
fn sizes_count_in_powers_of_1024_and_keep_their_unit() {
    for (text, bytes, shown) in [
        ("2GB", 2 << 30, "2gb"),
        ("2048kb", 2 << 20, "2048kb"),
        ("7", 7, "7b"),
        ("3K", 3072, "3kb"),
        ("1kw", 8192, "8kb"),
    ] {
        let size: Size = text.parse().unwrap();
        assert_eq!((size.bytes(), size.to_string().as_str()), (bytes, shown));
    }
    for text in ["", "gb", "2xb", "-1", "+1", "1.5gb", "2 gb", "99999999999pb"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
    let parts = [("1gb", 1), ("512mb", 3)].map(|(size, count)| (size.parse().unwrap(), count));
    assert_eq!(Size::total(parts).unwrap().to_string(), "2560mb");
}

#[test]
fn durations_read_from_the_right() {
    for (text, seconds) in
        [("90", 90), ("90:00", 5400), ("1:2:3", 3723), ("1:00:00:00", 86_400), ("10.6", 11)]
    {
        assert_eq!(text.parse(), Ok(Seconds(seconds)));
    }
    for text in ["", "soon", "1::2", "-5", "1:2:3:4:5", "1.", "99999999999999999999"] {
        assert!(text.parse::<Seconds>().is_err(), "{text}");
    }
}

#[test]
fn a_select_fills_in_counts_and_names_its_faults_as_pbs_does() {
    let read = |text: &str| {
        Select::parse(text, &catalogue()).map(|select| select.to_string()).map_err(|bad| bad.message)
    };
    assert_eq!(read("ncpus=2+:MEM=1GB+3").unwrap(), "1:ncpus=2+1:mem=1gb+3");
    assert_eq!(read("1:nosuch=1").unwrap_err(), "Unknown resource: nosuch");
    assert_eq!(read("1:ncpus=two").unwrap_err(), "Illegal attribute or resource value select.ncpus");
    assert_eq!(read("1:walltime=60").unwrap_err(), "Resource invalid in \"select\" specification: walltime");
    for text in ["", "0", "1+", "1:ncpus", "1:ncpus=1:ncpus=2", "100001", "1:ncpus=1\r"] {
        assert!(read(text).is_err(), "{text:?}");
    }
}

/// With the boolean `bigmem` and the count `widgets`.
fn catalogue() -> Catalogue {
    let mut catalogue = Catalogue::default();
    for (name, kind, flag) in [("bigmem", "boolean", "h"), ("Widgets", "long", "nh")] {
        let mut attributes = Attributes::default();
        attributes.set(attribute::site_resource::TYPE, kind);
        attributes.set(attribute::site_resource::FLAG, flag);
        catalogue.insert(catalogue::define(name, &attributes).unwrap());
    }
    catalogue
}

#[test]
fn a_chunk_names_site_resources_clusters_and_exclusions() {
    let read =
        |text| Select::parse(text, &catalogue()).map(|select| select.to_string()).map_err(|bad| bad.advice);
    assert_eq!(
        read("WIDGETS=2:bigmem=y:cluster=^adan:CL_Halmir=f:spec=4.80").unwrap(),
        "1:Widgets=2:bigmem=True:cluster=^adan:cl_halmir=False:spec=4.8"
    );
    assert!(read("cluster=^a:cluster=^b").unwrap_err().contains("cl_one=False"));
    assert!(read("widgts=1").unwrap_err().ends_with("did you mean Widgets?"));
    for text in ["spec=nan", "spec=-1", "spec=1e99", "ncpus=^1", "os=^", "bigmem=", "cl_=True"] {
        assert!(read(text).is_err(), "{text}");
    }
}

#[test]
fn torques_nodes_become_chunks() {
    let read = |text| torque::nodes(text, &catalogue()).map(|nodes| nodes.select.to_string());
    for (text, chunks) in [
        ("2:ppn=4", "2:ncpus=4:mpiprocs=4"),
        ("1:ppn=3+2", "1:ncpus=3:mpiprocs=3+2:ncpus=1:mpiprocs=1"),
        ("n7.lab+bigmem", "1:host=n7.lab+1:bigmem=True"),
        ("1:bigmem:gpus=2:exclusive_process:widgets=1#excl", "1:bigmem=True:ngpus=2:Widgets=1"),
    ] {
        assert_eq!(read(text).unwrap(), chunks);
    }
    for text in [
        "",
        "0",
        "1:",
        "1+",
        "1:ppn=0",
        "1:ppn=2:ppn=2",
        "1:nosuch",
        "1:widgets",
        "1#all",
        "4294967296",
        "100001",
    ] {
        assert!(read(text).is_err(), "{text}");
    }
}

#[test]
fn dependencies_name_jobs_arrays_and_subjobs() {
    let parsed = depend::parse("afterokarray:7[].head:8[1-5:4,9],on:2, BeforeAny:3@head,runone:4").unwrap();
    let found: Vec<_> = parsed.jobs.iter().map(|it| (it.relation, it.job.sequence, it.job.index)).collect();
    let ok = Relation::After(Condition::Succeeded);
    let expected = [
        (ok, 7, None),
        (ok, 8, Some(1)),
        (ok, 8, Some(5)),
        (ok, 8, Some(9)),
        (Relation::Before(Condition::Ended), 3, None),
        (Relation::RunOne, 4, None),
    ];
    assert_eq!((parsed.on, &found[..]), (2, &expected[..]));
    assert!(depend::parse("after:1[1-10000]").is_ok());
    for text in [
        "",
        "afterok",
        "afterok:",
        "afterok:1,",
        "afterok::1",
        "1",
        "on:0",
        "on:1:2",
        "after:1[0-10000]",
        "afterokarray:1[][2]",
    ] {
        assert!(depend::parse(text).is_err(), "{text}");
    }
}

#[test]
fn only_known_variables_of_a_path_are_replaced() {
    let expanded =
        path_variables::expand(b"$A/${A}b/$Ab/$$A.${A", |name| (name == b"A").then(|| b"$A".to_vec()));
    assert_eq!(expanded, b"$A/$Ab/$Ab/$$A.${A");
    assert_eq!(
        path_variables::expand(b"$A.${A}x$B", |name| (name == b"A").then(|| b"1".to_vec())),
        b"1.1x$B"
    );
}

#[test]
fn only_a_close_name_is_suggested() {
    let meant = |typed| nearest(typed, ["mem", "ncpus", "walltime", "workq"].into_iter());
    assert_eq!(
        ["cpus", "Memory", "waltime", "wokrq", "x", "licence"].map(meant),
        [Some("ncpus"), Some("mem"), Some("walltime"), Some("workq"), None, None]
    );
}

#[test]
fn a_place_takes_one_word_of_each_sort() {
    assert_eq!(
        "Scatter:exclhost".parse(),
        Ok(Place { arrangement: Arrangement::Scatter, exclusive: true, group: None })
    );
    assert_eq!("group=Rack:pack".parse::<Place>().unwrap().group.unwrap(), "rack");
    assert!("pack:scatter".parse::<Place>().is_err());
}

#[test]
fn every_spelling_of_a_job_id_names_the_same_job() {
    for text in ["7", "7.head", "7[].HEAD", "7.head.example.org", "7.head@head:15001"] {
        let named = JobRef::parse(text).unwrap();
        assert!(named.sequence == 7 && named.subjobs.is_none() && named.is_on("head.example.org"), "{text}");
    }
    assert!(!JobRef::parse("7.other").unwrap().is_on("head"));
    assert_eq!(JobRef::parse("7[2-6:2]").unwrap().subjobs.unwrap().iter().collect::<Vec<_>>(), [2, 4, 6]);
    for text in ["", "x", "12[x", "12[5-2]", "12head", "-1"] {
        assert!(JobRef::parse(text).is_err(), "{text}");
    }
}

#[test]
fn the_tables_are_in_order_and_their_defaults_are_canonical() {
    for table in OBJECTS.map(attribute::table) {
        assert!(table.is_sorted_by(|a, b| a.key < b.key));
        assert!(table.iter().all(|attribute| attribute.key.0 < Key::LIMIT));
        for (attribute, default) in table.iter().filter_map(|attribute| Some((attribute, attribute.default?)))
        {
            assert_eq!(attribute.kind.canonical(default.as_bytes()).unwrap(), default.as_bytes());
        }
    }
}

fn every_kind() -> impl Strategy<Value = Kind> {
    let attributes = OBJECTS.into_iter().flat_map(attribute::table).map(|attribute| attribute.kind);
    prop::sample::select(
        attributes.chain(resource::TABLE.iter().map(|resource| resource.kind)).collect::<Vec<_>>(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_canonical_value_is_its_own_canonical_form(
        kind in every_kind(),
        text in "([0-9]{1,20}|[:,+=@/.%-]|[kmgKw]b?|ncpus|mem|pack|True|oe|ppn|afterok|on|group|qtime|fairshare|[\\[\\]^#e]|[uosn]|\\PC){0,6}",
    ) {
        if let Ok(canonical) = kind.canonical(text.as_bytes()) {
            prop_assert_eq!(kind.canonical(&canonical), Ok(canonical));
        }
        let _ = JobRef::parse(&text);
        if let Ok(nodes) = torque::nodes(&text, &catalogue()) {
            prop_assert_eq!(Select::parse(&nodes.select.to_string(), &catalogue()), Ok(nodes.select));
        }
    }

    #[test]
    fn occurrences_ascend_from_the_first_time(
        rule in "FREQ=(HOURLY|DAILY|WEEKLY);(COUNT=[0-9]|UNTIL=1970020[0-9])(;BYDAY=(MO|SU|MO,FR|x))?(;BYHOUR=[12]?[0-9])?(;INTERVAL=[015])?",
        first in 0..4_000_000_i64,
    ) {
        if let Ok(starts) = recurrence::starts(&rule, first, &jiff::tz::TimeZone::UTC) {
            prop_assert!(starts[0] >= first && starts.is_sorted_by(|a, b| a < b));
            prop_assert!(starts.iter().all(|start| (start - first) % 3600 == 0));
            let count = rule.split_once("COUNT=").map(|(_, rest)| usize::from(rest.as_bytes()[0] - b'0'));
            prop_assert!(count.is_none_or(|count| starts.len() == count));
        }
    }

    #[test]
    fn indices_are_the_union_of_their_ranges(ranges in prop::collection::vec((0..60_u32, 0..20_u32, 1..5_u32), 1..5), cut in (0..90_u32, 0..90_u32)) {
        let text: Vec<String> = ranges.iter().map(|(first, length, step)| format!("{first}-{}:{step}", first + length)).collect();
        let indices: Indices = text.join(",").parse().unwrap();
        let mut expected: Vec<u32> = ranges.iter().flat_map(|&(first, length, step)| (first..=first + length).step_by(step as usize)).collect();
        expected.sort_unstable();
        expected.dedup();
        prop_assert_eq!(&indices.iter().collect::<Vec<_>>(), &expected);
        prop_assert_eq!(indices.count() as usize, expected.len());
        for index in 0..90 {
            let position = expected.binary_search(&index).ok().map(|position| position as u32);
            prop_assert_eq!(indices.position(index), position);
            prop_assert!(position.is_none_or(|position| indices.at(position) == index));
        }
        let start = cut.0 % indices.count();
        let end = start + 1 + cut.1 % (indices.count() - start);
        let spans: Vec<String> = indices.slice(start..end).map(|span| span.to_string()).collect();
        let sliced: Indices = spans.join(",").parse().unwrap();
        prop_assert_eq!(&sliced.iter().collect::<Vec<_>>()[..], &expected[start as usize..end as usize]);
    }

    #[test]
    fn packed_attributes_keep_the_last_of_each(items in prop::collection::vec((0..4_u16, "[ab]?", prop::collection::vec(any::<u8>(), 0..200)), 0..12)) {
        let attributes: Attributes = items.iter().map(|(key, resource, value)| Entry { key: Key(*key), resource, value }).collect();
        let expected: std::collections::BTreeMap<_, _> = items.iter().map(|(key, resource, value)| ((*key, resource.as_str()), &value[..])).collect();
        prop_assert!(attributes.iter().map(|entry| ((entry.key.0, entry.resource), entry.value)).eq(expected));
    }

    #[test]
    fn unpacking_survives_any_bytes(bytes in prop::collection::vec(0..6_u8, 0..40)) {
        prop_assert!(attribute::entries(&bytes).map(|entry| 4 + entry.value.len()).sum::<usize>() <= bytes.len());
    }
}

#[test]
fn signals_are_named_with_or_without_sig_in_any_case() {
    for (text, expected) in [
        ("USR1", Signal::Number(10)),
        ("sigterm", Signal::Number(15)),
        ("40", Signal::Number(40)),
        ("Suspend", Signal::Suspend),
    ] {
        assert_eq!(text.parse(), Ok(expected));
    }
    for text in ["", "SIG", "NOSUCH", "65", "-9"] {
        assert!(text.parse::<Signal>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn staged_files_come_back(items in prop::collection::vec(("[a-c/*:]{1,6}", "[a-c.]{1,4}", "[a-c/@:]{1,6}"), 1..4)) {
        let list = items.iter().map(|(local, host, path)| format!("{local}@{host}:{path}")).collect::<Vec<_>>().join(", ");
        let expected = items.iter().map(|(local, host, path)| staging::Item { local: local.as_bytes(), host, remote: path.as_bytes() });
        prop_assert_eq!(staging::parse(list.as_bytes()).unwrap(), expected.collect::<Vec<_>>());
        prop_assert!(staging::parse(list.replace('@', "").as_bytes()).is_err());
    }
}
