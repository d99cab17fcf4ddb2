//! Which server each part of a request is for.
//!
//! In PBS a server's name is its host's, so tools use the two alike. Here any head's name means its cluster.

use qorum_common::{
    error,
    job_id::{JobRef, names_server},
    unquoted,
};
use qorum_proto::{Object, Refusal, request::Body};
use qorum_state::State;

fn is_job_id(object: Object, operand: &str) -> bool {
    object == Object::Job && operand.starts_with(|first: char| first.is_ascii_digit())
}

fn server_in(object: Object, operand: &str) -> &str {
    match object {
        _ if is_job_id(object, operand) => JobRef::parse(operand)
            .map_or("", |job| if job.at_server.is_empty() { job.server } else { job.at_server }),
        Object::Server => operand.trim_start_matches('@'),
        _ => operand.split_once('@').map_or("", |(_, server)| server),
    }
}

/// The server that each of a request's operands names, which is empty if it names none.
pub fn servers(body: &Body) -> impl Iterator<Item = &str> {
    let (object, operands) = match body {
        Body::Submit(submit) => (Object::Queue, std::slice::from_ref(&submit.destination)),
        Body::ChangeJobs(change) => (Object::Job, &change.jobs[..]),
        Body::Query(query) => (query.object(), &query.operands[..]),
        _ => (Object::Server, &[][..]),
    };
    operands.iter().map(move |operand| server_in(object, operand))
}

pub fn names_another(body: &Body, default: &str, own: &str) -> bool {
    servers(body).chain([default]).any(|server| !names_server(server, own))
}

/// Puts the server's name for a head's, and the default server's where there is none.
pub fn address(mut body: Body, default: &str, state: &State, caller_host: &str) -> Result<Body, Refusal> {
    let is_here = |typed: &str| {
        let heads = state.cluster.members.iter().flat_map(|member| {
            let host = member.address.rsplit_once(':').map_or("", |(host, _)| host);
            // With its domain, it is not taken for its namesake at another site.
            [
                if names_server(host, &member.name) && host.contains('.') {
                    ""
                } else {
                    member.name.as_str()
                },
                host,
            ]
        });
        let mut names = heads.chain([state.name(), caller_host, "localhost"]).filter(|name| !name.is_empty());
        names_server(typed, state.name())
            || (state.peers.named(typed).is_none() && names.any(|name| names_server(typed, name)))
    };
    let elsewhere = (!is_here(default)).then_some(default);
    let refusal = || Refusal {
        advice: format!(
            "PBS_DEFAULT or PBS_SERVER names {}, but this cluster's server is {}, and it has no peer of that name for this",
            unquoted(default),
            state.name()
        ),
        ..error::other_server(default, state.name())
    };
    let (object, operands) = match &mut body {
        Body::Submit(submit) => (Object::Queue, std::slice::from_mut(&mut submit.destination)),
        Body::ChangeJobs(change) => (Object::Job, &mut change.jobs[..]),
        Body::Query(query) if matches!(query.object(), Object::Job | Object::Queue | Object::Server) => {
            if query.operands.is_empty() && elsewhere.is_some() {
                query.operands.push(String::new());
            }
            (query.object(), &mut query.operands[..])
        }
        _ if elsewhere.is_some() => return Err(refusal()),
        _ => return Ok(body),
    };
    for operand in operands {
        let server = match (server_in(object, operand), elsewhere) {
            ("", None) => continue,
            ("", Some(default)) => &state.peers.named(default).ok_or_else(refusal)?.name,
            (named, _) if is_here(named) => state.name(),
            _ => continue,
        };
        let before = operand.split('@').next().unwrap_or_default();
        *operand = match before.split_once('.') {
            _ if object == Object::Server => server.into(),
            Some((number, named)) if is_job_id(object, operand) && is_here(named) => {
                format!("{number}.{server}")
            }
            _ => format!("{before}@{server}"),
        };
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use qorum_proto::{Member, Query};

    use super::*;

    #[test]
    fn a_head_with_a_domain_is_not_taken_for_its_namesake() {
        let head =
            Member { name: "head1".into(), address: "head1.example.org:15001".into(), ..Member::default() };
        let state = State::found(1, "hpc", vec![head]);
        let is_taken = |name| address(Body::Query(Query::default()), name, &state, "login").is_ok();
        assert_eq!(["head1", "HEAD1.example.org", "head1.example.net"].map(is_taken), [true, true, false]);
    }
}
