//! `pbs_ralter`.

use std::ffi::OsString;

use qorum_proto::Reserve;

use crate::{
    arguments::Arguments,
    console::{Console, Manual},
    failure::Failure,
    reserving,
};

pub const MANUAL: Manual = Manual {
    name: "pbs_ralter",
    summary: "Change a reservation",
    usage: "pbs_ralter [-R start] [-E end] [-D duration] [-l resource_list] [-N name] [-U users] [-G groups]
                  [-H hosts] [-m mail_points] [-M addresses] [-I seconds] [-W force] [-q @server] reservation",
    help: "\
The options are those of pbs_rsub. A change that is denied leaves the reservation as it was.
-R alone keeps the end, and -E or -D alone the start. For a standing reservation they move the next occurrence.
  -W force  for a manager: change the times whatever else is booked

Example:
  pbs_ralter -I 10 -D 03:00:00 R12
",
};

pub fn run(words: Vec<OsString>, console: &mut Console) -> Result<(), Failure> {
    let mut arguments = Arguments::parse(words, "D:E:G:H:I:l:m:M:N:q:R:U:W:")?;
    let id = match <[String; 1]>::try_from(arguments.take_names()) {
        Ok([id]) if !id.is_empty() => id,
        _ => return Err(Failure::usage("", "name one reservation")),
    };
    if arguments.last('W').is_some_and(|word| word != b"force") {
        return Err(Failure::illegal_value('W', "give force"));
    }
    let settings = reserving::settings(&arguments, reserving::times(&arguments)?)?;
    if settings.is_empty() {
        return Err(Failure::usage("", "say what to change"));
    }
    let request = Reserve { id, settings, force: arguments.has('W'), ..Reserve::default() };
    let said = reserving::request(console, &arguments, request, "ALTER REQUESTED")?;
    console.out.line(format!("pbs_ralter: {said}"));
    Ok(())
}
