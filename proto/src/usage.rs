//! Adding up what the nodes of a run report.

use crate::{End, Usage};

impl Usage {
    /// The walltime, session and folder are those of the first node.
    pub fn add(&mut self, part: &Self, is_first_node: bool) {
        self.cput_millis = self.cput_millis.saturating_add(part.cput_millis);
        self.mem_bytes = self.mem_bytes.saturating_add(part.mem_bytes);
        self.present_mem_bytes = self.present_mem_bytes.saturating_add(part.present_mem_bytes);
        self.vmem_bytes = self.vmem_bytes.saturating_add(part.vmem_bytes);
        if is_first_node {
            (self.walltime_millis, self.session_id) = (part.walltime_millis, part.session_id);
            self.jobdir = part.jobdir.clone();
        }
    }

    pub fn cput_seconds(&self) -> u64 {
        self.cput_millis.saturating_add(500) / 1000
    }

    pub fn cpu_percent(&self) -> u64 {
        self.cput_millis.saturating_mul(100).checked_div(self.walltime_millis).unwrap_or(0)
    }
}

impl End {
    /// Adds a sentence to what the job's comment will say, unless it says so already.
    pub fn add_note(&mut self, note: &str) {
        if note.contains(&self.note) {
            self.note = note.into();
        } else if !self.note.contains(note) {
            self.note = format!("{}; {note}", self.note);
        }
    }
}
