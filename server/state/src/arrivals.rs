//! Jobs that peers move here. Each move has one answer, kept until its peer says that it has it.

use imbl::OrdMap;
use qorum_common::{error, job_id::JobId};
use qorum_proto::{Admission, Caller, Refusal, admission::Verdict};

use crate::{Answer, Event, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    pub floor: u64,
    pub answers: OrdMap<u64, Answer>,
}

impl State {
    pub(crate) fn take_in(
        &mut self,
        caller: &Caller,
        admission: Admission,
        events: &mut Vec<Event>,
    ) -> Answer {
        let waybill = admission.waybill.unwrap_or_default();
        let ledger = self.ledgers.entry(caller.host.as_str().into()).or_default();
        ledger.floor = ledger.floor.max(waybill.floor);
        while let Some(&(settled, _)) = ledger.answers.get_min().filter(|(number, _)| *number < ledger.floor)
        {
            ledger.answers.remove(&settled);
        }
        if waybill.number < ledger.floor {
            // A late copy, or one from a cluster that was restored from a backup.
            return Answer::refused(error::INVALID_REQUEST.because("this move was settled long ago"));
        }
        if let Some(answer) = ledger.answers.get(&waybill.number) {
            return answer.clone();
        }
        let submitted = self.may_call(caller).and_then(|()| match admission.verdict {
            Some(Verdict::Submission(job)) => self.submit(caller, job, waybill.hops, events),
            Some(Verdict::Refusal(refusal)) => Err(refusal),
            None => Err(Refusal::from(error::UNSUPPORTED)),
        });
        let answer = submitted.unwrap_or_else(Answer::refused);
        if let Answer::Submitted { sequence, .. } = answer
            && let Some(job) = self.jobs.get(JobId::whole(sequence)).cloned()
        {
            let now = self.now;
            self.change(&job, |job| {
                job.add_to_story(now, &format!("Job was {} until it moved here", waybill.origin))
            });
        }
        self.ledgers[caller.host.as_str()].answers.insert(waybill.number, answer.clone());
        answer
    }
}
