//! The row of a reservation.

use qorum_common::{
    attribute::{Entry, reservation},
    clock,
};
use qorum_state::Reservation;

use super::row::Row;
use crate::head::View;

pub fn describe(view: &View, of: &Reservation, row: &mut Row) {
    let (state, text) = (&view.state, |key| of.attributes.text(key));
    let users =
        text(reservation::USERS).into_iter().chain(text(reservation::OWNER)).collect::<Vec<_>>().join(",");
    let users = Entry { key: reservation::USERS, resource: "", value: users.as_bytes() };
    let is_by_group_alone = text(reservation::USERS).is_none() && text(reservation::GROUPS).is_some();
    let stored = of.attributes.iter().filter(|entry| entry.key != reservation::USERS);
    row.stored(stored.chain((!is_by_group_alone).then_some(users)));
    let (name, substate) = match of.window() {
        None => ("RESV_BEING_DELETED", 7),
        Some(_) if state.is_in_conflict(of) => ("RESV_IN_CONFLICT", 12),
        Some(_) if view.scene(clock::now()).is_degraded(of) => ("RESV_DEGRADED", 10),
        Some(_) if of.is_running => ("RESV_RUNNING", 5),
        Some(_) => ("RESV_CONFIRMED", 2),
    };
    row.text(reservation::STATE, name);
    row.integer(reservation::SUBSTATE, substate);
    if let Some(window) = of.window() {
        row.integer(reservation::START, window.start);
        row.integer(reservation::END, window.end);
        row.integer(reservation::DURATION, window.end - window.start);
        row.text(reservation::NODES, of.seats_text());
    }
    row.text(reservation::QUEUE, &*of.class.queue);
    row.text(reservation::SERVER, state.name());
    row.text(reservation::USER, &*of.class.user);
    row.integer(reservation::INDEX, text(reservation::RULE).map(|_| i64::from(of.passed) + 1));
    row.integer(reservation::COUNT, i64::from(of.passed) + of.occurrences.len() as i64);
}
