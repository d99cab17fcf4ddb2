//! Finds nodes for reservations. They go before planned starts, and after running jobs and other reservations.

use qorum_common::attribute::node;
use qorum_proto::{Reseat, Seating};
use qorum_state::{Class, Draft, Name, Reservation, Window, fit};

use crate::{
    Scene, explain,
    floor::Floor,
    plan::{Berth, Plan},
};

impl Scene<'_> {
    /// A seating for each occurrence, or why there is none.
    pub fn find_room(self, draft: &Draft) -> Result<Vec<Seating>, String> {
        let rest = self.state.without_reservation(draft.number);
        let plan = Plan::new(Scene { state: &rest, ..self });
        // Its own queue is no limit on it.
        let class = Class { queue: Name::default(), ..Class::clone(&draft.class) };
        if let Some(reason) = rest.impossibility(&class).or_else(|| self.state.overhang(draft)) {
            return Err(reason);
        }
        let old =
            draft.old.iter().filter(|old| old.class.demand == class.demand).flat_map(|old| &old.occurrences);
        let (mut old, mut last) = (old.fuse(), Vec::new());
        let seating = |(at, window): (usize, &Window)| {
            let old = old.next();
            let tried = old
                .map_or_else(|| last.clone(), |old| old.nodes.iter().map(|node| node.to_string()).collect());
            let nodes = match old {
                Some(old) if at > 0 && old.window == *window => Ok(tried),
                _ => seat(&plan, &class, *window, tried, at == 0 && draft.stays_running),
            };
            let nodes = nodes.map_err(|why| {
                if draft.windows.len() > 1 { format!("in occurrence {}, {why}", at + 1) } else { why }
            })?;
            Ok(Seating {
                nodes: if nodes == last {
                    Vec::new()
                } else {
                    last = nodes;
                    last.clone()
                },
            })
        };
        draft.windows.iter().enumerate().map(seating).collect()
    }

    /// Whether a reservation's next occurrence has a node that is down or offline.
    pub fn is_degraded(self, reservation: &Reservation) -> bool {
        let mut nodes = reservation.occurrences.front().into_iter().flat_map(|next| next.nodes.iter());
        !reservation.is_maintenance()
            && nodes.any(|name| !self.up.contains_key(name) || self.state.nodes[name].offline)
    }

    /// Other nodes for those that have lost some and have yet to begin.
    pub fn reseats(self) -> Vec<Reseat> {
        const AT_ONCE: usize = 16;
        let is_short =
            |it: &&Reservation| !it.is_running && (self.is_degraded(it) || self.state.is_in_conflict(it));
        let mut short: Vec<_> = self.state.reservations.iter().filter(is_short).collect();
        // So that those which cannot be helped keep none from their turn.
        let first = self.now.unsigned_abs() as usize % short.len().max(1);
        short.rotate_left(first);
        let reseat = |of: &Reservation| {
            let rest = self.state.without_reservation(of.number);
            let class = Class { queue: Name::default(), ..Class::clone(&of.class) };
            let nodes =
                seat(&Plan::new(Scene { state: &rest, ..self }), &class, of.window()?, Vec::new(), false);
            Some(Reseat { number: of.number, nodes: nodes.ok()? })
        };
        short.into_iter().take(AT_ONCE).filter_map(reseat).collect()
    }
}

/// On the nodes `tried` if they will do, and with `must_stay` on no others.
fn seat(
    plan: &Plan,
    class: &Class,
    window: Window,
    tried: Vec<String>,
    must_stay: bool,
) -> Result<Vec<String>, String> {
    let (state, window) = (plan.state, Window { start: window.start.max(plan.now), ..window });
    if plan.shortfall(class, window, |running, _| running.lack(state, class).is_some()).is_some() {
        return Err("the server's resources_available has too little left for that time".into());
    }
    if tried.iter().all(|name| plan.berth(name).is_some()) && fit::holds(state, class, &tried, window) {
        return Ok(tried);
    }
    let load = |berth: &Berth| {
        let is_open = berth.node.attributes.get(node::RESERVATIONS) != Some(b"False");
        is_open.then(|| plan.peak(&plan.calendar, berth, window, None))?
    };
    let floor = Floor::new(plan, class, load);
    match floor.place() {
        _ if must_stay => Err("its nodes are not free for that time".into()),
        Ok(seats) => Ok(plan.names(&seats)),
        Err(obstacle) => Err(format!(
            "beside the jobs and reservations of that time: {}",
            explain::shortage(plan, class, &floor, &obstacle)
        )),
    }
}
