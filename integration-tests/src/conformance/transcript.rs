//! The format of a case, and how output is made comparable with it.

use regex_lite::{Captures, Regex};

const DAY: &str = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun) [A-Z][a-z]{2}";

pub struct Step {
    pub command: String,
    pub expected: Vec<String>,
}

/// `$ ` starts a command, `> ` continues it, two spaces mark its output, and the rest is prose.
pub fn parse(text: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for line in text.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push(Step { command: command.to_owned(), expected: Vec::new() });
        } else if let Some(step) = steps.last_mut() {
            if let Some(more) = line.strip_prefix("> ").or((line == ">").then_some("")) {
                step.command.extend(["\n", more]);
            }
            step.expected.extend(line.strip_prefix("  ").map(str::to_owned));
        }
    }
    steps
}

/// Hides what differs from run to run. An id keeps the width of the table column that it stands in.
pub fn normalise(text: &str, folder: &str) -> String {
    let pattern = |text: &str| Regex::new(text).unwrap();
    let mut numbers = Vec::new();
    let mut label = |number: &str| {
        let position = numbers.iter().position(|known| known == number).unwrap_or_else(|| {
            numbers.push(number.to_owned());
            numbers.len() - 1
        });
        format!("<{}>", position + 1)
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace(folder, "<dir>");
    let ids = pattern(r"\b([RSM]?)(\d+)((?:\[[\d:,-]*\])?\.head)( *)");
    let text = ids.replace_all(&text, |id: &Captures| {
        let whole = id.get(0).unwrap();
        if text[..whole.start()].ends_with('.') {
            return id[0].to_owned();
        }
        let token = format!("{}{}{}", &id[1], label(&id[2]), &id[3]);
        let in_column =
            id[4].len() >= 2 && text[whole.end()..].starts_with(|next: char| !next.is_whitespace());
        if in_column { format!("{:1$}", token + " ", whole.len()) } else { token + &id[4] }
    });
    let text = pattern(r"(\.[oe])(\d+)\b")
        .replace_all(&text, |file: &Captures| file[1].to_owned() + &label(&file[2]));
    let dates = pattern(&format!(r"{DAY} ([ \d]\d \d\d:\d\d:\d\d \d{{4}}|\d\d at \d\d:\d\d)"));
    dates.replace_all(&text, "<date>").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_its_command_its_continuations_and_its_output() {
        let steps = parse("Prose.\n$ cat <<EOF\n> a\n>\n> EOF\n  a\n  \nMore prose.\n$ false\n  [1]\n");
        assert_eq!(steps[0].command, "cat <<EOF\na\n\nEOF");
        assert_eq!(steps[0].expected, ["a", ""]);
        assert_eq!((steps[1].command.as_str(), steps.len()), ("false", 2));
        assert_eq!(steps[1].expected, ["[1]"]);
    }

    #[test]
    fn numbers_dates_and_the_folder_are_hidden_and_columns_stay() {
        let text =
            "17.head     x\n9[2].head /w/a.o17 v1.2.head\nSat Jan  2 09:16:13 2027, Sat Jan 02 at 09:16";
        assert_eq!(
            normalise(text, "/w"),
            "<1>.head    x\n<2>[2].head <dir>/a.o<1> v1.2.head\n<date>, <date>"
        );
    }
}
