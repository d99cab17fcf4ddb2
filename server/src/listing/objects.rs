//! The rows of queues, nodes, reservations, resources and the server.

use std::collections::BTreeMap;

use qorum_common::{
    PBS_VERSION,
    attribute::{Entry, Key, Object, node, queue, sched, server},
    clock, error,
    job_id::names_server,
    resource,
    size::Size,
};
use qorum_proto::{Query, Refusal};
use qorum_state::{Entity, JobState, Node, SCHEDULER, State, Window};

use super::{
    Stop,
    filter::Filters,
    pages::Pages,
    reservations,
    row::{Row, joined},
};
use crate::head::View;

pub fn list(view: &View, host: &str, query: &Query, pages: &mut Pages) -> Result<(), Stop> {
    let (state, object) = (&view.state, query.object());
    let filters = Filters::new(object, query, &state.catalogue)?;
    let mut row = Row::new(object, |attribute| {
        query.all_fields || query.fields.contains(&attribute.key.0.into()) || filters.read(attribute.key)
    });
    let everything = [String::new()];
    for (position, operand) in
        if query.operands.is_empty() { &everything[..] } else { &query.operands }.iter().enumerate()
    {
        let names = names(state, object, operand).unwrap_or_else(|refusal| {
            pages.refusals.add(position, refusal);
            Vec::new()
        });
        for mut name in names {
            let id;
            row.clear();
            match object {
                Object::Node => describe_node(view, &state.nodes[name], &mut row),
                Object::Resource => row.stored(state.resources[name].iter()),
                Object::Reservation => {
                    let reservation = state.reservation(name)?;
                    reservations::describe(view, reservation, &mut row);
                    id = reservation.id(state);
                    name = &id;
                }
                Object::Sched => {
                    row.stored(state.sched.iter());
                    row.text(sched::SCHEDULING, state.setting(server::SCHEDULING).unwrap_or_default());
                }
                Object::Queue => {
                    row.stored(state.queues[name].iter());
                    let keys = [queue::TOTAL_JOBS, queue::STATE_COUNT, queue::RESOURCES_ASSIGNED];
                    describe_totals(state, Some(name), keys, &mut row);
                }
                Object::Server | Object::Job => {
                    row.stored(state.attributes.iter());
                    row.text(server::STATE, if state.is_on(server::SCHEDULING) { "Active" } else { "Idle" });
                    row.text(server::HOST, host);
                    if !state.peers.known.is_empty() {
                        row.display(server::PEERS, super::row::joined(",", || state.peers.known.keys()));
                    }
                    row.display(server::NEXT_JOB, state.next_sequence);
                    row.text(server::PBS_VERSION, PBS_VERSION);
                    describe_totals(
                        state,
                        None,
                        [server::TOTAL_JOBS, server::STATE_COUNT, server::RESOURCES_ASSIGNED],
                        &mut row,
                    );
                }
            }
            if filters.pass(row.packed()) {
                pages.row(name, row.packed())?;
            }
        }
    }
    Ok(())
}

/// An empty operand, or `@server`, names them all.
fn names<'a>(state: &'a State, object: Object, operand: &'a str) -> Result<Vec<&'a str>, Refusal> {
    match (object, state.queue_in(operand)?) {
        (Object::Node, "") => Ok(state.nodes.keys().map(|name| &**name).collect()),
        (Object::Node, name) if state.nodes.contains_key(name) => Ok(vec![name]),
        (Object::Node, _) => Err(error::UNKNOWN_NODE.into()),
        (Object::Resource, "") => Ok(state.resources.keys().map(|name| &**name).collect()),
        (Object::Resource, name) => match (state.catalogue.defined(name), resource::find(name)) {
            (Some(defined), _) => Ok(vec![&defined.name]),
            (_, Some(_)) => {
                Err(error::UNKNOWN_RESOURCE.because("it is built in, and only a site's own are listed"))
            }
            _ => Err(state.catalogue.unknown(name, "")),
        },
        (Object::Reservation, "") => Ok(state.reservations.iter().map(|it| &*it.class.queue).collect()),
        (Object::Reservation, id) => Ok(vec![&state.reservation(id)?.class.queue]),
        (Object::Sched, "" | SCHEDULER) => Ok(vec![SCHEDULER]),
        (Object::Sched, _) => Err(error::UNSUPPORTED.because(format!("there is one scheduler, {SCHEDULER}"))),
        (Object::Queue, "") => Ok(state.queues.keys().map(|name| &**name).collect()),
        (Object::Queue, name) if state.queues.contains_key(name) => Ok(vec![name]),
        (Object::Queue, name) => Err(state.unknown_queue(name)),
        (_, name) if names_server(name, state.name()) => Ok(vec![state.name()]),
        (_, name) => Err(error::other_server(name, state.name())),
    }
}

/// Of one queue, or with none of all.
fn describe_totals(state: &State, queue: Option<&str>, [total, states, assigned]: [Key; 3], row: &mut Row) {
    use JobState::{Begun, Exiting, Held, Queued, Running, Suspended, Transit, Waiting};
    let count = |states: &[JobState]| {
        let counts = state
            .jobs
            .counts()
            .filter(|(name, state, _)| queue.is_none_or(|it| it == *name) && states.contains(state));
        counts.map(|(.., count)| count).sum::<u32>()
    };
    // PBS's counts have no place for suspended jobs.
    let counts =
        [&[Transit][..], &[Queued], &[Held], &[Waiting], &[Running, Suspended], &[Exiting], &[Begun]]
            .map(count);
    let [transit, queued, held, waiting, running, exiting, begun] = counts;
    row.display(total, counts.iter().sum::<u32>());
    row.display(
        states,
        format_args!("Transit:{transit} Queued:{queued} Held:{held} Waiting:{waiting} Running:{running} Exiting:{exiting} Begun:{begun} "),
    );
    let holding = state.running.of(&Entity::Everyone, queue.map(Into::into).as_ref());
    for (resource, amount) in holding.amounts.iter() {
        if amount > 0 || resource.name == resource::NCPUS {
            row.resource(assigned, &resource.name, resource.show_amount(amount));
        }
    }
    row.resource(assigned, resource::NODECT, holding.chunks);
}

fn describe_node(view: &View, node: &Node, row: &mut Row) {
    let own =
        node.attributes.iter().filter(|entry| ![node::STATE, node::RESOURCES_AVAILABLE].contains(&entry.key));
    let ailment =
        node.ailment().map(|ailment| Entry { key: node::COMMENT, resource: "", value: ailment.as_bytes() });
    let own = own.filter(|entry| entry.key != node::COMMENT || ailment.is_none());
    row.stored(own.chain(ailment).chain(node.available.iter()));
    let is_up = view.up.contains_key(&node.name);
    let booked = |window| view.state.reservations_on(&node.name, window);
    let is_reserved = booked(Window::of(clock::now(), Some(1))).any(|it| it.class.demand.place.exclusive);
    let states = [
        (node.facts.is_none(), "state-unknown"),
        (!is_up, "down"),
        (node.offline, "offline"),
        (node.load.exclusive, "job-exclusive"),
        (
            !node.load.exclusive
                && node.load.chunks > 0
                && node.load.assigned.ncpus() >= node.capacity.ncpus(),
            "job-busy",
        ),
        (is_reserved, "resv-exclusive"),
    ];
    match states.iter().any(|(holds, _)| *holds) {
        true => row.display(
            node::STATE,
            joined(",", || states.iter().filter(|(holds, _)| *holds).map(|(_, word)| word)),
        ),
        false => row.text(node::STATE, "free"),
    }
    if node.attributes.get(node::MOM).is_none() {
        row.text(node::MOM, &*node.name);
    }
    row.text(node::PBS_VERSION, if node.facts.is_some() { PBS_VERSION } else { "unavailable" });
    row.integer(node::PCPUS, node.facts.as_ref().map(|facts| facts.physical_cpus.into()));
    if let Some(facts) = &node.facts {
        row.text(node::ADDRESS, &facts.address);
        row.text(node::ENFORCED, &facts.enforced);
    }
    if let Some(load) = view.loads.get(&node.name) {
        row.display(node::LOAD, format_args!("{:.2}", f64::from(load.load_percent) / 100.0));
        row.display(node::FREE_MEM, Size::in_kb(load.free_mem_bytes));
    }
    if row.wants(node::SUSPENDED_JOBS) {
        let states = node.jobs.keys().filter_map(|id| Some(view.state.jobs.get(*id)?.state()));
        let suspended = states.filter(|state| *state == JobState::Suspended).count() as i64;
        row.integer(node::SUSPENDED_JOBS, (suspended > 0).then_some(suspended));
    }
    let reservations: BTreeMap<u64, _> = booked(Window::of(0, None)).map(|it| (it.number, it)).collect();
    if !reservations.is_empty() {
        row.display(node::BOOKED, joined(", ", || reservations.values().map(|it| it.id(&view.state))));
    }
    row.integer(node::LAST_USED, node.last_used);
    if !node.jobs.is_empty() {
        let cpus = || {
            node.jobs
                .iter()
                .flat_map(|(id, it)| std::iter::repeat_n(id, (it.load.assigned.ncpus() as usize).max(1)))
        };
        let server = view.state.name();
        row.display(
            node::JOBS,
            joined(", ", || cpus().enumerate().map(|(cpu, id)| format!("{}/{cpu}", id.text(false, server)))),
        );
    }
    for (resource, known, amount) in (node.capacity.clone() + &node.load.assigned).beside(&node.load.assigned)
    {
        if known > 0 || [resource::NCPUS, resource::MEM].contains(&&*resource.name) {
            row.resource(node::RESOURCES_ASSIGNED, &resource.name, resource.show_assigned(amount));
        }
    }
}
