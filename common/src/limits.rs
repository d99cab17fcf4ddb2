//! Bounds on what one request may bring. `docs/limits.md` states them for users.

const MIB: usize = 1 << 20;

pub const SCRIPT_BYTES: usize = 16 * MIB;
pub const ENVIRONMENT_BYTES: usize = 2 * MIB;
/// All the settings of one request together.
pub const SETTINGS_BYTES: usize = 2 * MIB;
pub const SETTINGS: usize = 1_000;
/// Job ids or names in one request. Commands split longer lists.
pub const OPERANDS: usize = 500_000;
pub const CHUNKS: u64 = 100_000;
pub const CHUNK_RESOURCES: usize = 64;
/// Resources that a job gives once, times the kinds of chunk that each is copied to.
pub const COPIED_RESOURCES: usize = 100_000;
pub const DEPENDENCIES: usize = 10_000;
/// Jobs in one `runone` set.
pub const RIVALS: usize = 1_000;
pub const SITE_RESOURCES: usize = 1_000;
pub const RESOURCE_NAME_BYTES: usize = 64;
/// Lines in a job's node file.
pub const RANKS: u64 = 1_000_000;
pub const SUBJOBS: u32 = 1_000_000;
/// Indices in ranges that overlap, which are sorted out one by one.
pub const OVERLAPPING_INDICES: u64 = 10_000;
/// Subjobs that the ids of one request name together. Each costs the server a look.
pub const NAMED_SUBJOBS: usize = 10_000_000;
/// The settings of one `qalter` times its jobs, each of which gets a copy.
pub const ALTERED_BYTES: usize = 128 * MIB;
/// The dependencies of one `qalter` times its jobs.
pub const ALTERED_DEPENDENCIES: usize = 1_000_000;
/// A request as the command sends it.
pub const REQUEST_BYTES: usize = 24 * MIB;
/// Any message between daemons, or a reply. It has room for the largest job and its node file.
pub const MESSAGE_BYTES: usize = 128 * MIB;
/// The text of one `qmsg`.
pub const NOTICE_BYTES: usize = 4096;
/// One message of a call to a running job. It has room for the longest command line.
pub const CALL_BYTES: usize = 4 * MIB;
/// Of one standing reservation.
pub const OCCURRENCES: usize = 1_000;
/// Chunks times occurrences, in all the reservations of a user who is no operator. One of an operator's may have
/// [`CHUNKS`].
pub const BOOKINGS: u64 = 2_000;
