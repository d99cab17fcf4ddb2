//! The machine's CPUs, and which of them a job is pinned to.

use std::{cmp::Reverse, collections::BTreeMap, fs, io, path::PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

/// A hardware thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    pub id: u32,
    /// The id of its core's first thread.
    pub core: u32,
    pub numa_node: u32,
}

/// Those that this process may run on.
pub fn detect_cpus() -> io::Result<Vec<Cpu>> {
    let allowed = sched_getaffinity(None)?;
    let describe = |id: u32| {
        let folder = PathBuf::from(format!("/sys/devices/system/cpu/cpu{id}"));
        let siblings = fs::read_to_string(folder.join("topology/thread_siblings_list")).unwrap_or_default();
        let core = siblings.split([',', '-', '\n']).next().and_then(|first| first.parse().ok());
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let numa_node =
            entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
        Cpu { id, core: core.unwrap_or(id), numa_node: numa_node.unwrap_or(0) }
    };
    Ok((0..CpuSet::MAX_CPU).filter(|id| allowed.is_set(*id)).map(|id| describe(id as u32)).collect())
}

/// So many free CPUs, on as few NUMA nodes and cores as may be. None if there are too few.
///
/// A node that offers no more CPUs than it has cores uses one thread of each, so that jobs share no core.
pub fn choose_cpus(
    all: &[Cpu],
    offered: usize,
    wanted: usize,
    is_free: impl Fn(u32) -> bool,
) -> Option<Vec<u32>> {
    let mut cores: BTreeMap<(u32, u32), Vec<u32>> = BTreeMap::new();
    all.iter().for_each(|cpu| cores.entry((cpu.numa_node, cpu.core)).or_default().push(cpu.id));
    let threads_used = if offered <= cores.len() { 1 } else { usize::MAX };
    let mut nodes: BTreeMap<u32, Vec<Vec<u32>>> = BTreeMap::new();
    for ((node, _), threads) in cores {
        let free = threads.into_iter().take(threads_used).filter(|id| is_free(*id));
        nodes.entry(node).or_default().push(free.collect());
    }
    let mut nodes: Vec<_> = nodes.into_values().collect();
    let mut chosen = Vec::new();
    while chosen.len() < wanted {
        let mut cores =
            take_best(&mut nodes, wanted - chosen.len(), |cores| cores.iter().map(Vec::len).sum())?;
        while let Some(threads) = take_best(&mut cores, wanted - chosen.len(), Vec::len) {
            chosen.extend(threads.into_iter().take(wanted - chosen.len()));
        }
    }
    chosen.sort_unstable();
    Some(chosen)
}

/// The smallest that is enough, which keeps the larger ones whole, or else the largest.
fn take_best<T>(items: &mut Vec<T>, lacking: usize, size: impl Fn(&T) -> usize) -> Option<T> {
    let sized = || items.iter().map(&size).enumerate().filter(|(_, size)| *size > 0 && lacking > 0);
    let enough = sized().filter(|(_, size)| *size >= lacking).min_by_key(|(_, size)| *size);
    let (at, _) = enough.or_else(|| sized().min_by_key(|(_, size)| Reverse(*size)))?;
    Some(items.remove(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two NUMA nodes of four cores. Threads 0 and 8 share a core.
    fn choose(offered: usize, wanted: usize, taken: &[u32]) -> Option<Vec<u32>> {
        let all: Vec<Cpu> = (0..16).map(|id| Cpu { id, core: id % 8, numa_node: id % 8 / 4 }).collect();
        choose_cpus(&all, offered, wanted, |id| !taken.contains(&id))
    }

    #[test]
    fn a_job_gets_whole_cores_and_an_odd_thread_fills_a_core_that_is_half_used() {
        assert_eq!(choose(16, 4, &[]).unwrap(), [0, 1, 8, 9]);
        assert_eq!(choose(16, 2, &[0]).unwrap(), [1, 9]);
        assert_eq!(choose(16, 3, &[2]).unwrap(), [0, 8, 10]);
    }

    #[test]
    fn a_job_goes_to_the_fullest_numa_node_that_holds_it_and_spans_only_if_it_must() {
        assert_eq!(choose(16, 2, &[4, 12]).unwrap(), [5, 13]);
        assert_eq!(choose(16, 8, &[0]).unwrap(), [4, 5, 6, 7, 12, 13, 14, 15]);
        assert_eq!(choose(16, 10, &[0, 8]).unwrap(), [1, 4, 5, 6, 7, 9, 12, 13, 14, 15]);
        assert_eq!(choose(16, 16, &[3]), None);
    }

    #[test]
    fn jobs_share_no_core_where_the_node_offers_only_its_cores() {
        assert_eq!(choose(8, 3, &[0]).unwrap(), [1, 2, 3]);
        assert_eq!(choose(8, 8, &[0]), None);
    }
}
