//! A PBS command's options, read from its `--help`, in the form that completions are made from.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, Command, ValueHint};
use qorum_client::Manual;

use super::{HelpLine, help_lines};

/// Each option in a text such as `[-l list] [-I [-X]]` or `-o, -e PATH`, and whether a value follows it.
fn options_in(text: &'static str) -> impl Iterator<Item = (&'static str, bool)> {
    let starts = text.match_indices('-').filter(|(at, _)| *at == 0 || text[..*at].ends_with([' ', '[', '|']));
    starts.filter_map(|(at, _)| {
        let rest = &text[at..];
        let (option, after) =
            rest.split_at(rest.find(|c: char| c != '-' && !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
        let has_value = after.strip_prefix(' ').is_some_and(|next| next.starts_with(char::is_alphanumeric));
        (option != "--" && (option.len() == 2 || option.starts_with("--"))).then_some((option, has_value))
    })
}

pub fn described(manual: &Manual) -> Command {
    let mut options = BTreeMap::from(["--help", "--version"].map(|name| (name, (false, String::new()))));
    for (option, has_value) in options_in(manual.usage) {
        options.entry(option).or_default().0 |= has_value;
    }
    for line in help_lines(manual.help) {
        let HelpLine::Item(term, meaning) = line else { continue };
        for (option, has_value) in options_in(term).filter(|_| term.starts_with('-')) {
            let known = options.entry(option).or_default();
            known.0 |= has_value;
            if known.1.is_empty() {
                known.1.clone_from(&meaning);
            }
        }
    }
    let arguments = options.into_iter().map(|(option, (has_value, meaning))| {
        let argument = Arg::new(option).help(meaning).action(if has_value {
            ArgAction::Append
        } else {
            ArgAction::Count
        });
        match option.strip_prefix("--") {
            Some(long) => argument.long(long),
            None => argument.short(option.chars().last()),
        }
    });
    let operands = Arg::new("operand").num_args(0..).value_hint(ValueHint::AnyPath);
    let name = manual.name.trim_start_matches("qorum ");
    Command::new(name).about(manual.summary).disable_help_flag(true).args(arguments).arg(operands)
}
