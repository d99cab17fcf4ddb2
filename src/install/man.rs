//! A PBS command's man page, from its `--help`.

use qorum_client::Manual;
use roff::{Roff, bold, roman};

use super::{HelpLine, help_lines};

pub fn page(name: &str, manual: &Manual) -> String {
    let mut page = Roff::new();
    page.control("TH", [&name.to_uppercase(), "1", "\"\"", concat!("qorum ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {}", manual.summary))]);
    page.control("SH", ["SYNOPSIS"]).control("ad", ["l"]).control("nh", []);
    for line in manual.usage.lines().map(str::trim) {
        match line.strip_prefix(manual.name) {
            Some(rest) => page.control("HP", []).text([bold(manual.name), roman(rest)]),
            None => page.text([roman(line)]),
        };
    }
    page.control("HP", []).text([bold(manual.name), roman(" --version | --help")]);
    page.control("SH", ["DESCRIPTION"]);
    let mut is_in_prose = true;
    for line in help_lines(manual.help) {
        match &line {
            HelpLine::Prose("") => &mut page,
            HelpLine::Prose(text) if is_in_prose => page.text([roman(*text)]),
            HelpLine::Prose(text) => page.control("PP", []).text([roman(*text)]),
            HelpLine::Item(term, meaning) if meaning.is_empty() => page.control("TP", []).text([bold(*term)]),
            HelpLine::Item(term, meaning) => {
                page.control("TP", []).text([bold(*term)]).text([roman(meaning)])
            }
        };
        is_in_prose = matches!(line, HelpLine::Prose(text) if !text.is_empty());
    }
    page.control("SH", ["SEE ALSO"])
        .text([bold("qorum"), roman("(1), and the manual in /usr/share/doc/qorum")]);
    page.render()
}
