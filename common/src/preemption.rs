//! `preempt_prio`: the levels of jobs, of which a higher may preempt a lower.

use crate::BadValue;

/// What may be true of a job, as bits. One of which nothing is true is normal.
pub const EXPRESS: u8 = 1;
pub const OVER_SERVER_LIMIT: u8 = 2;
pub const OVER_QUEUE_LIMIT: u8 = 4;
pub const OVER_SHARE: u8 = 8;

const WORDS: [(&str, u8); 5] = [
    ("normal_jobs", 0),
    ("express_queue", EXPRESS),
    ("server_softlimits", OVER_SERVER_LIMIT),
    ("queue_softlimits", OVER_QUEUE_LIMIT),
    ("fairshare", OVER_SHARE),
];

/// The highest first. Normal jobs are last unless they are named.
pub fn levels(list: &str) -> Result<Vec<u8>, BadValue> {
    let bit = |word: &str| {
        let known = WORDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim()));
        let advice = || format!("give {}, or several joined by +", WORDS.map(|(word, _)| word).join(", "));
        known.map(|(_, bit)| *bit).ok_or_else(|| BadValue::new(word.trim(), "a level", &advice()))
    };
    let mut levels = Vec::new();
    for item in list.split(',').chain(["normal_jobs"]) {
        let level = item.split('+').try_fold(0, |bits, word| Ok(bits | bit(word)?))?;
        levels.extend((!levels.contains(&level)).then_some(level));
    }
    Ok(levels)
}
