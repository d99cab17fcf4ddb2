//! The answer to `diagnose -f`.

use qorum_proto::{Fairshare, fairshare::Share};
use qorum_state::Entity;

use crate::Scene;

impl Scene<'_> {
    pub fn shares(self, shows: impl Fn(&Entity) -> bool) -> Fairshare {
        let (Scene { state, now, .. }, policy) = (self, &self.state.policy);
        let by_window = |entity: &Entity| {
            let mut seconds = vec![0.0; policy.windows.depth as usize];
            state.charges(entity, now).for_each(|(age, charge)| seconds[age] += charge);
            seconds
        };
        let percent = |part: f64, whole: f64| if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
        let (totals, total) = (by_window(&Entity::Everyone), state.usage(&Entity::Everyone, now));
        let share = |entity: &Entity| {
            let [target, floor, ceiling] = state.aims(entity);
            Share {
                kind: entity.kind().into(),
                name: entity.spelling().1.into(),
                percent: percent(state.usage(entity, now), total),
                target,
                floor,
                ceiling,
                windows: by_window(entity)
                    .into_iter()
                    .zip(&totals)
                    .map(|(own, all)| percent(own, *all))
                    .collect(),
            }
        };
        Fairshare {
            interval: policy.windows.seconds as u64,
            decay: policy.windows.decay,
            is_weighted: policy.rates != [1.0, 0.0, 0.0],
            shares: state.fairshare.entities().filter(|entity| shows(entity)).map(share).collect(),
            totals: totals.iter().map(|seconds| seconds / 3600.0).collect(),
        }
    }
}
