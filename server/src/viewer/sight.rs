//! Answers the viewer from one view. One job goes the way of `qstat` and `checkjob`, with their checks.

use std::sync::{Arc, RwLock};

use prost::Message;
use qorum_common::{
    attribute::{self, Attributes, job},
    error,
    job_id::{JobId, JobRef, Run},
    quoted, story,
};
use qorum_proto::{Caller, ClusterStatus, Grant, Inquiry, Object, Query, Refusal, Reply, inquiry};
use qorum_state::Entity;
use qorum_viewer::{
    Credential, Share, Sight, Trouble, Visitor,
    charts::Subject,
    ledger::Ledger,
    model::{Advice, Bar, JobDetail, JobEvent, Node, Outlook, Overview, RuledOut, Series},
};

use super::Sources;
use crate::{digest, head::View, listing, service};

pub struct Moment {
    pub(super) sources: Arc<Sources>,
    pub view: Arc<View>,
    pub status: ClusterStatus,
    pub now: i64,
}

fn trouble(Refusal { code, message, advice, .. }: Refusal) -> Trouble {
    let text =
        [message.trim_end_matches([' ', ':']), &advice].join(if advice.is_empty() { "" } else { ": " });
    match code {
        _ if [error::UNAUTHORIZED.code, error::BAD_HOST.code].contains(&code) => Trouble::Forbidden(text),
        _ if code == error::INVALID_REQUEST.code => Trouble::BadRequest(text),
        _ if code == error::SYSTEM.code => Trouble::Unavailable(text),
        _ => Trouble::NotFound(text),
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Trouble {
    Trouble::Unavailable(format!("the server cannot read its history: {cause:#}"))
}

fn caller(visitor: &Visitor) -> Caller {
    visitor.grant.caller.clone().unwrap_or_default()
}

impl Moment {
    fn one_job(&self, typed: &str) -> Result<JobId, Trouble> {
        let named = JobRef::parse(typed).map_err(|bad| Trouble::BadRequest(bad.to_string()))?;
        if !named.is_on(self.cluster()) || named.subjobs.as_ref().is_some_and(|subjobs| subjobs.count() > 1) {
            return Err(Trouble::BadRequest(format!("name one job or subjob of {}", self.cluster())));
        }
        Ok(JobId { sequence: named.sequence, index: named.subjobs.map(|subjobs| subjobs.at(0)) })
    }

    fn attributes(&self, visitor: &Visitor, id: &str) -> Result<Attributes, Trouble> {
        // An environment may hold secrets, and naming the estimate would make it slow.
        let keys = attribute::table(attribute::Object::Job).iter().map(|it| it.key);
        let fields = keys.filter(|key| ![job::VARIABLES, job::ESTIMATED_START].contains(key));
        let query = Query {
            object: Object::Job.into(),
            operands: vec![id.into()],
            fields: fields.map(|key| key.0.into()).collect(),
            history: self.view.state.shows_history(),
            ..Query::default()
        };
        let mut reply = Reply::default();
        listing::answer(&self.view, &self.sources.disk.store, "", &caller(visitor), &query, |page| {
            reply.merge(page).is_ok()
        });
        let refusal = || trouble(reply.refusals.pop().unwrap_or_else(|| error::UNKNOWN_JOB.into()));
        reply.rows.pop().map(|row| Attributes::from_packed(row.attributes)).ok_or_else(refusal)
    }
}

impl Sight for Moment {
    fn time(&self) -> i64 {
        self.now
    }

    fn cluster(&self) -> &str {
        self.view.state.name()
    }

    /// With the rights that its maker has now, which may be fewer than when it was made.
    fn admit(&self, credential: Credential) -> Result<Visitor, Trouble> {
        let state = &self.view.state;
        let grant = match credential {
            Credential::Signed(grant) => Some(grant),
            Credential::Token(text) => {
                state.tokens.get(&digest([text])).and_then(|token| token.grant.clone())
            }
        };
        let grant = grant.ok_or(Trouble::Stranger)?;
        let mut caller = state.holder_of(&grant, self.now).ok_or(Trouble::Stranger)?.clone();
        caller.administrator &= (caller.root && state.cluster.member_named(&caller.host).is_some())
            || self.sources.config.server.names_administrator(&caller.user, &caller.host);
        state.may_call(&caller).map_err(trouble)?;
        let (user, sees_all) = (caller.user.clone(), state.shows(&caller, ""));
        Ok(Visitor { user, sees_all, grant: Grant { caller: Some(caller), ..grant } })
    }

    fn overview(&self, visitor: &Visitor) -> Overview {
        self.whole(visitor)
    }

    fn nodes(&self) -> Vec<Node> {
        self.all_nodes()
    }

    fn series(&self, names: &[&str], since: i64) -> Result<Series, Trouble> {
        let all = &self.view.state.nodes;
        let find = |name: &&str| {
            all.get(*name).ok_or_else(|| Trouble::NotFound(format!("there is no node {}", quoted(name))))
        };
        let (nodes, subjects): (Vec<_>, Vec<_>) = match names {
            [] => (all.values().collect(), vec![Subject::Cluster]),
            _ => (
                names.iter().map(find).collect::<Result<_, _>>()?,
                names.iter().map(|name| Subject::Node(name.to_string())).collect(),
            ),
        };
        let mut series = self.sources.charts.read().expect("no holder panics").series(&subjects, since);
        let free = |at: usize| nodes.iter().map(|node| self.free_on(node)[at]).fold(0, u64::saturating_add);
        if series.times.last().is_none_or(|last| *last < self.now) {
            series.push(self.now, free(0), free(1));
        }
        Ok(series)
    }

    fn bars(&self, visitor: &Visitor) -> Vec<Bar> {
        self.timeline(visitor)
    }

    fn shares(&self, visitor: &Visitor) -> Vec<Share> {
        let shown =
            self.view.scene(self.now).shares(|it| matches!(it, Entity::User(user) if visitor.sees(user)));
        shown
            .shares
            .into_iter()
            .map(|it| Share { user: it.name, used: it.percent, target: it.target })
            .collect()
    }

    fn job(&self, visitor: &Visitor, typed: &str) -> Result<JobDetail, Trouble> {
        let (id, all) = (self.one_job(typed)?, self.attributes(visitor, typed)?);
        let found =
            listing::find(&self.view.state, &self.sources.disk.store, id.sequence).map_err(unreadable)?;
        let job = self.row(id, all.packed(), found.map(|it| it.unasked()).unwrap_or_default());
        let run = Run { job: id, number: all.integer(job::RUN_COUNT).unwrap_or(0) as u32 };
        let usage = job
            .started
            .map(|started| self.sources.charts.read().expect("no holder panics").usage(run, started));
        let attributes = all.iter().filter(|entry| entry.key != job::STORY).filter_map(|entry| {
            let name = attribute::by_key(attribute::Object::Job, entry.key)?.name;
            let name =
                if entry.resource.is_empty() { name.into() } else { format!("{name}.{}", entry.resource) };
            Some((name, String::from_utf8_lossy(entry.value).into()))
        });
        Ok(JobDetail {
            time: self.now,
            job,
            comment: String::from_utf8_lossy(all.get(job::COMMENT).unwrap_or_default()).into(),
            attributes: attributes.collect(),
            events: story::of(&all, None).into_iter().map(|(time, text)| JobEvent { time, text }).collect(),
            usage: usage.unwrap_or_default(),
        })
    }

    fn outlook(&self, visitor: &Visitor, id: &str) -> Result<Outlook, Trouble> {
        self.one_job(id)?;
        let asked =
            Inquiry { kind: Some(inquiry::Kind::Job(inquiry::Job { id: id.into(), in_depth: true })) };
        let found = service::inquire(
            self.view.scene(self.now),
            &self.sources.disk.store,
            &caller(visitor),
            asked,
            |_| true,
        );
        let job = found.map_err(trouble)?.jobs.pop().unwrap_or_default();
        let (estimate, priority) = (job.estimate.unwrap_or_default(), job.priority);
        Ok(Outlook {
            time: self.now,
            cause: job.cause.map(|cause| cause.trim_start_matches("Not Running: ").into()),
            estimated_start: estimate.start,
            is_rough: estimate.is_rough,
            planned_start: job.planned_start,
            priority: priority.as_ref().map(|it| it.total),
            priority_parts: priority.map(|it| it.parts).unwrap_or_default(),
            ruled_out: job
                .ruled_out
                .into_iter()
                .map(|it| RuledOut { why: it.why, count: it.count, nodes: it.nodes })
                .collect(),
            advice: job.advice.into_iter().map(|it| Advice { change: it.change, start: it.start }).collect(),
        })
    }

    fn ledger(&self, needs_history: bool) -> Result<Arc<RwLock<Ledger>>, Trouble> {
        self.current_ledger(needs_history).map_err(unreadable)
    }
}
