//! What starts, and why the rest waits, on a clock that the tests own.

mod backfill;
mod explanations;
mod placement;
mod preemption;
mod priority;
mod promises;
mod random_work;
mod reservations;
mod site;
