//! PBS's error numbers and texts, which scripts and tools depend on.

use qorum_proto::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PbsError {
    pub code: u32,
    pub text: &'static str,
}

macro_rules! errors {
    ($($code:literal $name:ident $text:literal;)*) => {
        $(pub const $name: PbsError = PbsError { code: $code, text: $text };)*
    };
}

// Some texts end in a space, which shows in PBS's messages. Those of limits depend on the limit, and a denial has
// the reservation's id. The last two never reach a user.
errors! {
    15001 UNKNOWN_JOB "Unknown Job Id";
    15002 UNDEFINED_ATTRIBUTE "Undefined attribute ";
    15003 READ_ONLY "Cannot set attribute, read only or insufficient permission ";
    15004 INVALID_REQUEST "Invalid request";
    15007 UNAUTHORIZED "Unauthorized Request ";
    15008 BAD_HOST "Access from host not allowed, or unknown host";
    15010 SYSTEM "System error: ";
    15013 UNKNOWN_SIGNAL "Unknown/illegal signal name";
    15014 ILLEGAL_VALUE "Illegal attribute or resource value";
    15015 JOB_IS_RUNNING "Cannot modify attribute while job running ";
    15016 BAD_STATE "Request invalid for state of job";
    15018 UNKNOWN_QUEUE "Unknown queue";
    15021 QUEUE_DISABLED "Queue is not enabled";
    15022 QUEUE_DENIED "Access to queue is denied";
    15023 BAD_USER "Bad UID for job execution";
    15025 QUEUE_EXISTS "Queue already exists";
    15027 OBJECT_BUSY "Cannot delete busy object";
    15029 UNSUPPORTED "No support for requested service";
    15030 QUEUE_INCOMPLETE "Cannot enable queue, incomplete definition";
    15034 NO_SERVER "cannot connect to server";
    15035 UNKNOWN_RESOURCE "Unknown resource";
    15036 EXCEEDS_LIMITS "Job violates queue and/or server resource limits";
    15037 NO_DEFAULT_QUEUE "No default queue specified";
    15038 NOT_RERUNNABLE "job is not rerunnable";
    15039 UNROUTABLE "Job rejected by all possible destinations";
    15044 NO_ROOM "Resource temporarily unavailable";
    15045 BAD_GROUP "Bad GID for job execution";
    15054 BAD_DEPENDENCY "Invalid Job Dependency";
    15055 DUPLICATE "Duplicate entry in list ";
    15062 UNKNOWN_NODE "Unknown node ";
    15066 NODE_EXISTS "Node name already exists";
    15084 UNKNOWN_RESERVATION "Unknown Reservation Id";
    15086 BAD_TIMES "Bad time specification(s)";
    15092 HOST_MAY_NOT_RESERVE "Host machine not authorized to submit reservations";
    15093 GROUP_MAY_NOT_RESERVE "Requestor's group not authorized to submit reservations";
    15094 MAY_NOT_RESERVE "Requestor not authorized to make reservations";
    15107 ARRAY_TOO_LARGE "Array job exceeds server or queue size limit";
    15108 INVALID_IN_SELECT "Resource invalid in \"select\" specification";
    15109 JOB_WIDE_WITH_SELECT "\"-lresource=\" cannot be used with \"select\" or \"place\", resource is";
    15110 NODES_WITH_SELECT "Cannot be used with select or place";
    15111 PLACE_WITHOUT_SELECT "Cannot have \"place\" without \"select\"";
    15116 DUPLICATE_RESOURCE "Resource appears more than once in a chunk";
    15133 BAD_RULE "Undefined iCalendar syntax";
    15139 JOB_FINISHED "Job has finished";
    15140 NO_HISTORY "PBS is not configured to maintain job history";
    15142 TOO_MANY_JOBS "";
    15143 TOO_MUCH_ASKED "";
    15157 FILTERED "request rejected by filter hook";
    15159 SUBJOB_FINISHED "Request invalid for finished array subjob";
    15172 BAD_OBJECT_NAME "Invalid object name";
    15174 RESOURCE_BUSY "Resource busy on job";
    15175 SCRIPT_TOO_LARGE "jobscript size exceeded the jobscript_max_size";
    15178 RESERVATION_IN_USE "Reservation not empty";
    15179 LATER_OCCURRENCE "Requested time(s) will interfere with a later occurrence";
    15997 DENIED "";
    15998 LACKS_DEFAULTS "The server has default_qsub_arguments";
    15999 OVERTAKEN "What the leader went by has just changed";
}

impl PbsError {
    pub fn because(self, advice: impl ToString) -> Refusal {
        self.naming("", advice)
    }

    /// With what PBS appends to the text, such as `: ncpus` or ` Resource_List.mem`.
    pub fn naming(self, suffix: impl AsRef<str>, advice: impl ToString) -> Refusal {
        let message = [self.text, suffix.as_ref()].concat();
        Refusal { code: self.code, message, advice: advice.to_string(), operands: Vec::new() }
    }
}

impl From<PbsError> for Refusal {
    fn from(error: PbsError) -> Self {
        error.because("")
    }
}

/// A request names a server other than this one.
pub fn other_server(named: &str, this: &str) -> Refusal {
    let suffix = format!(" {} (errno={})", crate::unquoted(named), NO_SERVER.code);
    NO_SERVER
        .naming(suffix, format!("this cluster's server is {this}, and it has no peer of that name for this"))
}
