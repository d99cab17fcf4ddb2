//! The scheduler's attributes, parsed once.

use std::collections::BTreeMap;

use qorum_common::{
    attribute::{self, Attributes, Key, Kind, Object, sched},
    entity_limits, preemption,
    priority::{NAMES, TERMS},
    scores,
};

use crate::Entity;

pub type Terms = [f64; TERMS.len()];

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub weights: Terms,
    pub caps: Terms,
    /// For users, groups, accounts and QOS.
    pub(crate) credentials: [BTreeMap<String, f64>; 4],
    pub(crate) head_start: f64,
    pub(crate) max_starve: f64,
    pub flood_jobs: u64,
    pub flood_seconds: f64,
    pub windows: Windows,
    /// For a CPU, a gigabyte and a GPU.
    pub rates: [f64; 3],
    /// Targets, floors and ceilings, by letter and name.
    aims: [BTreeMap<char, BTreeMap<String, f64>>; 3],
    pub preemption: Option<Preemption>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Windows {
    pub seconds: i64,
    pub depth: i64,
    pub decay: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Preemption {
    pub express_priority: i64,
    pub levels: Vec<u8>,
    pub order: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self::of(&Attributes::default())
    }
}

impl Policy {
    pub(crate) fn of(attributes: &Attributes) -> Self {
        let text = |key: Key| {
            attributes
                .text(key)
                .or_else(|| attribute::by_key(Object::Sched, key)?.default)
                .unwrap_or_default()
        };
        let number = |key| text(key).parse::<f64>().unwrap_or(0.0);
        let seconds = |key| Kind::Duration.number(text(key).as_bytes()).unwrap_or(0);
        let terms = |key, mut terms: Terms| {
            for (name, value) in scores::items(text(key)) {
                NAMES.iter().position(|known| *known == name).into_iter().for_each(|at| terms[at] = value);
            }
            terms
        };
        let aims = |key| {
            let mut aims: BTreeMap<char, BTreeMap<String, f64>> = BTreeMap::new();
            for (letter, name, percent) in entity_limits::items(text(key)) {
                aims.entry(letter).or_default().insert(name.into(), percent.parse().unwrap_or(0.0));
            }
            aims
        };
        Self {
            weights: terms(sched::WEIGHTS, TERMS.map(|term| term.weight)),
            caps: terms(sched::CAPS, TERMS.map(|term| term.cap)).map(f64::abs),
            credentials: [
                sched::USER_PRIORITY,
                sched::GROUP_PRIORITY,
                sched::ACCOUNT_PRIORITY,
                sched::QOS_PRIORITY,
            ]
            .map(|key| scores::items(text(key)).map(|(name, value)| (name.into(), value)).collect()),
            head_start: seconds(sched::HEAD_START) as f64,
            max_starve: seconds(sched::MAX_STARVE) as f64,
            flood_jobs: number(sched::FLOOD_JOBS) as u64,
            flood_seconds: seconds(sched::FLOOD_TIME) as f64,
            windows: Windows {
                seconds: seconds(sched::SHARE_INTERVAL).max(1),
                depth: number(sched::SHARE_DEPTH) as i64,
                decay: number(sched::SHARE_DECAY),
            },
            rates: [sched::CPU_RATE, sched::MEM_RATE, sched::GPU_RATE].map(number),
            aims: [sched::SHARE_TARGET, sched::SHARE_FLOOR, sched::SHARE_CEILING].map(aims),
            preemption: attributes.is_true(sched::PREEMPTIVE).then(|| Preemption {
                express_priority: number(sched::PREEMPT_QUEUE_PRIORITY) as i64,
                levels: preemption::levels(text(sched::PREEMPT_PRIORITY)).unwrap_or_default(),
                order: text(sched::PREEMPT_ORDER).into(),
            }),
        }
    }

    /// Why `qmgr` should refuse it.
    pub(crate) fn fault(&self, attributes: &Attributes) -> Option<&'static str> {
        let aims = || self.aims.iter().flatten();
        if self.windows.decay > 1.0 {
            Some("fairshare_decay is from 0 to 1")
        } else if attributes.text(sched::SHARE_INTERVAL) == Some("00:00:00") {
            Some("fairshare_interval is a second at the least")
        } else if aims().any(|(letter, _)| *letter == 'o') {
            Some("everyone together always has 100 percent: name users, groups or projects")
        } else {
            aims()
                .flat_map(|(_, aims)| aims.values())
                .any(|aim| *aim > 100.0)
                .then_some("a share is 100 percent at most")
        }
    }

    /// The target, the floor and the ceiling. One that has any of its own gets none of the generic ones.
    pub fn aims(&self, entity: &Entity) -> [Option<f64>; 3] {
        let (letter, name) = entity.spelling();
        let of = |name| self.aims.each_ref().map(|aims| aims.get(&letter)?.get(name).copied());
        Some(of(name)).filter(|own| *own != [None; 3]).unwrap_or_else(|| of(entity_limits::GENERIC))
    }
}
