//! What the API takes and gives. A test writes `openapi.json` from these types and their comments, and the
//! pages' types come from that. Times are seconds since 1970.

/// Declares types that are part of the API. Their schemas are compiled only into that test.
macro_rules! shown {
    ($($item:item)*) => {
        $(
            #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
            #[cfg_attr(test, derive(utoipa::ToSchema))]
            #[serde(rename_all = "snake_case")]
            $item
        )*
    };
}

/// The same for the parameters of a call.
macro_rules! asked {
    ($($item:item)*) => {
        $(
            #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
            #[cfg_attr(test, derive(utoipa::IntoParams), into_params(parameter_in = Query))]
            #[serde(deny_unknown_fields)]
            $item
        )*
    };
}

mod cluster;
mod jobs;
mod plan;
mod users;

pub use cluster::*;
pub use jobs::*;
pub use plan::*;
pub use users::*;

shown! {
    /// The body of every answer whose status is not 200.
    pub struct Problem {
        pub error: String,
    }

    #[derive(Copy)]
    pub enum Format {
        #[default]
        Json,
        Csv,
    }

    #[derive(Copy)]
    pub enum Order {
        Asc,
        #[default]
        Desc,
    }

    pub struct Session {
        pub user: String,
        pub cluster: String,
        /// False if the server shows this user only their own jobs.
        pub sees_all: bool,
        /// When the cookie or the token stops working.
        pub expires: i64,
        /// For a browser: a fresh link into the viewer of each head, its own among them.
        pub links: Vec<String>,
    }
}
