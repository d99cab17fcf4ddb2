//! Jobs that wait for others, and the mail about them.

use qorum_common::{error, job_id::JobId};
use qorum_proto::{MailSent, Precursor, ask, command, end::Outcome, precursor::Fate};
use qorum_state::{
    JobState,
    testing::{Site, alteration, deletion, request, submission},
};

fn state_of(site: &Site, id: JobId) -> Option<JobState> {
    site.state.jobs.get(id).map(|job| job.state())
}

fn knowing(fate: Fate, words: &str) -> ask::Kind {
    let ask::Kind::Submission(mut job) = submission(words) else { unreachable!() };
    job.precursors = vec![Precursor { sequence: 1, fate: fate.into(), ..Precursor::default() }];
    ask::Kind::Submission(job)
}

#[test]
fn each_way_to_end_frees_some_dependents_and_removes_the_rest() {
    for (status, freed) in
        [(Some(0), [true, true, false, true]), (Some(3), [true, false, true, true]), (None, [false; 4])]
    {
        let mut site = Site::with_nodes(1, 4);
        let first = site.qsub("ana", "");
        let waiters = ["after", "afterok", "afternotok", "afterany"]
            .map(|word| site.qsub("ben", &format!("depend={word}:1")));
        assert_eq!(waiters.map(|id| state_of(&site, id)), [Some(JobState::Held); 4]);
        match status {
            Some(status) => {
                site.start(first, "n1");
                site.end(first, Outcome::Exited, status);
            }
            None => site.must("ana", deletion("1", false)),
        }
        assert_eq!(
            waiters.map(|id| state_of(&site, id)),
            freed.map(|is_freed| is_freed.then_some(JobState::Queued))
        );
    }
}

#[test]
fn a_job_that_finishes_while_its_dependent_is_on_the_way_is_looked_up_again() {
    let mut site = Site::with_nodes(1, 4);
    let first = site.qsub("ana", "");
    site.start(first, "n1");
    site.end(first, Outcome::Exited, 0);
    let mut ask = |fate| site.send(request(77, "ana", knowing(fate, "depend=afterok:1")));
    assert_eq!(ask(Fate::Live), Err(error::OVERTAKEN.into()).into());
    assert_eq!(ask(Fate::Succeeded), ask(Fate::Live));
    assert_eq!(state_of(&site, JobId::whole(2)), Some(JobState::Queued));
}

#[test]
fn a_long_chain_is_removed_in_steps_and_told_in_one_letter() {
    let mut site = Site::with_nodes(1, 4);
    site.qsub("ana", "");
    (1..6000).for_each(|before| _ = site.qsub("ana", &format!("depend=afterok:{before}")));
    site.apply(command::Kind::Ask(request(0, "ana", deletion("1", false))));
    assert!((1..5999).contains(&site.state.jobs.iter().count()));
    site.settle();
    site.time += 10;
    site.settle();
    assert_eq!(site.state.jobs.iter().count(), 0);
    let letters: Vec<_> =
        site.state.outbox.letters.iter().map(|it| (&*it.to, &*it.job, it.more, &*it.last_job)).collect();
    assert_eq!(letters, [("ana@login", "2.head", 5998, "6000.head")]);
}

#[test]
fn a_dependent_hears_of_a_subjob_that_is_deleted_before_it_starts() {
    let mut site = Site::with_nodes(1, 4);
    site.qsub("ana", "array_indices_submitted=1-9");
    let [on_deleted, on_other] =
        ["depend=afterany:1[2]", "depend=afterany:1[3]"].map(|words| site.qsub("ana", words));
    site.must("ana", deletion("1[2]", false));
    assert_eq!([on_deleted, on_other].map(|id| state_of(&site, id)), [None, Some(JobState::Held)]);
}

#[test]
fn of_rivals_one_starts_and_the_others_are_free_again_if_it_is_lost() {
    let mut site = Site::with_nodes(1, 4);
    let jobs = ["", "depend=runone:1", "depend=runone:2"].map(|words| site.qsub("ana", words));
    jobs.iter().rev().for_each(|id| site.start(*id, "n1"));
    assert_eq!(
        jobs.map(|id| state_of(&site, id).unwrap()),
        [JobState::Held, JobState::Held, JobState::Running]
    );
    site.end(jobs[2], Outcome::Lost, 0);
    assert_eq!(jobs.map(|id| state_of(&site, id).unwrap()), [JobState::Queued; 3]);
    site.start(jobs[0], "n1");
    site.end(jobs[0], Outcome::Exited, 1);
    assert_eq!(site.state.jobs.iter().count(), 0);
}

#[test]
fn a_wait_that_could_not_end_or_would_harm_another_user_is_refused() {
    let mut site = Site::with_nodes(1, 4);
    for words in ["depend=on:1", "depend=afterok:1", "depend=afterok:2"] {
        site.qsub("ana", words);
    }
    for (user, change, expected) in [
        ("ana", alteration("1", "depend=afterany:3"), error::BAD_DEPENDENCY),
        ("ana", alteration("2", "depend=afterany:2"), error::BAD_DEPENDENCY),
        ("ana", submission("depend=afterok:3,beforeok:1"), error::BAD_DEPENDENCY),
        ("ana", submission("depend=beforeok:2"), error::BAD_DEPENDENCY),
        ("ana", submission("depend=afterok:4"), error::UNKNOWN_JOB),
        ("ana", submission("depend=afterok:1.elsewhere"), error::UNKNOWN_JOB),
        ("ben", submission("depend=beforeok:1"), error::UNAUTHORIZED),
        ("ben", submission("depend=runone:1"), error::UNAUTHORIZED),
        ("ana", alteration("2", "Hold_Types-=s"), error::UNAUTHORIZED),
    ] {
        assert_eq!(site.refusal(user, change.clone()).map(|it| it.code), Some(expected.code), "{change:?}");
    }
    site.must("root", alteration("2", "Hold_Types-=s"));
    site.must("ana", alteration("3", "depend"));
    assert_eq!([2, 3].map(|job| state_of(&site, JobId::whole(job))), [Some(JobState::Queued); 2]);
}

#[test]
fn mail_that_cannot_leave_is_bounded_and_nobody_is_left_out() {
    let mut site = Site::with_nodes(1, 4);
    for user in std::iter::repeat_n("ana", 5010).chain(["ben"]) {
        let id = site.qsub(user, "Mail_Points=be");
        site.start(id, "n1");
        site.end(id, Outcome::Exited, 0);
    }
    site.time += 100;
    site.settle();
    assert_eq!(site.state.outbox.letters.len(), 10_000);
    site.apply(command::Kind::MailSent(MailSent { through: 10_000 }));
    let digests: Vec<_> = site.state.outbox.letters.iter().map(|it| (&*it.to, it.more)).collect();
    assert_eq!(digests, [("ana@login", 19), ("ben@login", 1)]);
}

#[test]
fn changing_dependencies_leaves_a_set_of_rivals_and_counts_no_job_twice() {
    let mut site = Site::with_nodes(1, 4);
    let [first, rival, last, before] =
        ["", "depend=runone:1", "depend=on:2", "depend=beforeok:3:3"].map(|words| site.qsub("ana", words));
    site.must("ana", alteration("2", "depend"));
    site.must("ana", alteration("4", "depend=beforeany:3"));
    for job in [first, before] {
        site.start(job, "n1");
        site.end(job, Outcome::Exited, 0);
    }
    assert_eq!([rival, last].map(|id| state_of(&site, id)), [Some(JobState::Queued), Some(JobState::Held)]);
}
