//! Refuses a request that is past a limit, before any work is spent on it.

use bytes::Bytes;
use prost::Message;
use qorum_common::{error, job_id::JobRef, limits};
use qorum_proto::{Refusal, Setting, job_action, request::Body};

use crate::listing;

pub fn within_limits(body: Body) -> Result<Body, Refusal> {
    let check = |what: &str, amount: usize, limit: usize| match amount <= limit {
        true => Ok(()),
        false => Err(format!("the request has {amount} {what}, and the limit is {limit}")),
    };
    let settings = |settings: &[Setting]| {
        check("settings", settings.len(), limits::SETTINGS)?;
        check("bytes of settings", settings.iter().map(Message::encoded_len).sum(), limits::SETTINGS_BYTES)
    };
    let subjobs = |ids: &[String]| {
        let ranges =
            ids.iter().filter(|id| id.contains('[')).filter_map(|id| JobRef::parse(id).ok()?.subjobs);
        let mut total = 0;
        ranges.map(|named| named.count().min(limits::SUBJOBS) as usize).try_for_each(|count| {
            total += count;
            check("subjobs or more", total, limits::NAMED_SUBJOBS)
        })
    };
    let checked = match &body {
        Body::Submit(submit) | Body::Trial(submit) => {
            let program = submit.program.as_ref();
            let script = program.map_or(0, |program| {
                program.script.len() + program.arguments.iter().map(Bytes::len).sum::<usize>()
            });
            check("bytes of script", script, limits::SCRIPT_BYTES)
                .map_err(|why| error::SCRIPT_TOO_LARGE.because(why))?;
            check("bytes of environment", submit.environment.len(), limits::ENVIRONMENT_BYTES)
                .and(settings(&submit.settings))
        }
        Body::Viewing(viewing) => check("bytes", viewing.encoded_len(), limits::NOTICE_BYTES),
        Body::ChangeJobs(change) => {
            let altered = match change.action.as_ref().and_then(|action| action.kind.as_ref()) {
                Some(job_action::Kind::Alter(alter)) => {
                    let copies = alter.encoded_len() * change.jobs.len();
                    let links = listing::Named::depended_on(&alter.settings).count() * change.jobs.len();
                    settings(&alter.settings)
                        .and(check("dependencies times jobs", links, limits::ALTERED_DEPENDENCIES))
                        .and(check("bytes of settings times jobs", copies, limits::ALTERED_BYTES))
                }
                Some(job_action::Kind::Message(message)) => {
                    check("bytes of text", message.text.len(), limits::NOTICE_BYTES)
                }
                Some(
                    job_action::Kind::Signal(name)
                    | job_action::Kind::Destination(name)
                    | job_action::Kind::SwapWith(name),
                ) => check("bytes of name", name.len(), limits::NOTICE_BYTES),
                Some(job_action::Kind::Run(run)) => check("jobs", change.jobs.len(), 1).and(check(
                    "bytes of nodes",
                    run.vnodes.len(),
                    limits::SETTINGS_BYTES,
                )),
                Some(
                    job_action::Kind::Delete(_) | job_action::Kind::Rerun(_) | job_action::Kind::Extend(_),
                ) => Ok(()),
                None => return Err(error::UNSUPPORTED.into()),
            };
            check("job ids", change.jobs.len(), limits::OPERANDS).and(altered).and(subjobs(&change.jobs))
        }
        Body::Administer(order) => check("bytes", order.encoded_len(), limits::SETTINGS_BYTES),
        Body::Report(_) | Body::QuotaOf(_) | Body::Arrival(_) => Ok(()),
        Body::Inquiry(inquiry) => check("bytes", inquiry.encoded_len(), limits::NOTICE_BYTES),
        Body::Cancel(id) => check("bytes of name", id.len(), limits::NOTICE_BYTES),
        Body::Reserve(reserve) => {
            settings(&reserve.settings).and(check("bytes", reserve.encoded_len(), 2 * limits::SETTINGS_BYTES))
        }
        Body::Consult(consult) => check("bytes", consult.encoded_len(), limits::SETTINGS),
        Body::Manage(manage) => {
            check("names", manage.names.len(), limits::OPERANDS).and(settings(&manage.settings))
        }
        Body::Query(query) => {
            let filters = query.filters.iter().map(|filter| filter.values.len().max(1)).sum();
            check("operands", query.operands.len(), limits::OPERANDS)
                .and(subjobs(&query.operands))
                .and(check("filter values", filters, limits::SETTINGS))
        }
    };
    checked.map(|()| body).map_err(|why| error::INVALID_REQUEST.because(why))
}
