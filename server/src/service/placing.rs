//! Chooses the nodes for `qrun`, since only the leader knows which are up.

use qorum_common::{
    clock, error,
    job_id::{JobId, JobRef},
    quoted,
    resource::Role,
    select::Select,
};
use qorum_proto::{Refusal, job_action::Run};
use qorum_state::Class;

use crate::head::View;

/// What is wrong with the job itself is left for the state to say.
pub fn fill(view: &View, job: Option<&String>, run: &mut Run) {
    let named = job.and_then(|job| JobRef::parse(job).ok());
    let id =
        named.map(|named| JobId { sequence: named.sequence, index: named.subjobs.map(|named| named.at(0)) });
    let nodes = id.and_then(|id| view.state.candidate(id)).map(|(job, _)| match run.vnodes.as_str() {
        "" => view.scene(clock::now()).place_now(&job.class).map_err(|why| error::NO_ROOM.because(why)),
        vnodes => chosen(view, &job.class, vnodes),
    });
    (run.nodes, run.obstacle) = nodes
        .transpose()
        .map_or_else(|why| (Vec::new(), Some(why)), |nodes| (nodes.unwrap_or_default(), None));
    run.boots = run.nodes.iter().map(|node| view.up[node.as_str()].clone()).collect();
}

/// `(n1:ncpus=2)+(n2)`, with a node for each chunk, or one for all.
fn chosen(view: &View, class: &Class, vnodes: &str) -> Result<Vec<String>, Refusal> {
    let (items, count) = (vnodes.split('+').collect::<Vec<_>>(), class.demand.chunk_count());
    if items.len() != 1 && items.len() as u64 != count {
        return Err(
            error::ILLEGAL_VALUE.because(format!("name one node, or one for each of its {count} chunks"))
        );
    }
    let seat = |(item, chunk): (&&str, &qorum_state::ChunkDemand)| {
        let item = item.trim_matches(['(', ')']);
        let (node, resources) = item.split_once(':').unwrap_or((item, "1"));
        let given = Select::parse(resources, &view.state.catalogue)?.0.remove(0).resources;
        if given.iter().any(|(it, value)| {
            it.role != Role::Consumed || it.amount(value) != Some(chunk.amounts.get(&it.name))
        }) {
            return Err(error::ILLEGAL_VALUE
                .because(format!("{} is not what the chunk asks for: qalter changes that", quoted(item))));
        }
        match (view.state.nodes.contains_key(node), view.up.contains_key(node)) {
            (false, _) => Err(error::UNKNOWN_NODE.because(format!("there is no node {}", quoted(node)))),
            (_, false) => Err(error::NO_ROOM.because(format!("{node} is down"))),
            _ => Ok(node.to_owned()),
        }
    };
    items.iter().cycle().zip(class.demand.each_chunk()).map(seat).collect()
}
