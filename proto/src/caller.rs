//! Who is calling.

use crate::Caller;

impl Caller {
    /// A node runs a job by its user's name, whatever uid the name had where it was submitted.
    pub fn is_root(&self) -> bool {
        self.root || self.user == "root"
    }
}
