//! Finds the `#PBS` lines of a script, and splits them into words.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

#[derive(Debug, PartialEq, Eq)]
pub struct Directive {
    /// Counted from 1.
    pub line: usize,
    /// What follows the prefix, with any continued lines joined to it.
    pub text: Vec<u8>,
}

impl Directive {
    /// As a shell would split it, but with nothing expanded. None if a quote is left open.
    pub fn words(&self) -> Option<Vec<OsString>> {
        Some(shlex::bytes::split(&self.text)?.into_iter().map(OsString::from_vec).collect())
    }
}

/// Directives end at the first command. An empty prefix means that there are none.
pub fn find(script: &[u8], prefix: &[u8]) -> impl Iterator<Item = Directive> {
    let mut lines = script.split(|byte| *byte == b'\n').zip(1..).take_while(|_| !prefix.is_empty());
    std::iter::from_fn(move || {
        let (line, number) =
            lines.find(|(line, _)| after_prefix(line, prefix).is_some() || is_command(line))?;
        let mut part = after_prefix(line, prefix)?;
        let mut text = Vec::new();
        while let Some(start) = continued(part) {
            text.extend_from_slice(start);
            // A shell takes the next line for a command unless it has the prefix too, so many do.
            part = lines
                .next()
                .map_or(b"", |(line, _)| after_prefix(line, prefix).unwrap_or(line.trim_ascii_end()));
        }
        text.extend_from_slice(part);
        Some(Directive { line: number, text })
    })
    .fuse()
}

/// A comment such as `#PBS_O_WORKDIR is...` is no directive.
fn after_prefix<'a>(line: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let rest = line.trim_ascii().strip_prefix(prefix.trim_ascii())?;
    rest.first().is_none_or(|next| !next.is_ascii_alphanumeric() && *next != b'_').then_some(rest)
}

/// PBS passes over a line that starts with a colon, as old scripts did in place of `#!`.
fn is_command(line: &[u8]) -> bool {
    !line.starts_with(b":") && line.trim_ascii_start().first().is_some_and(|first| *first != b'#')
}

/// The line less its last backslash, unless that is escaped or in a trailing comment.
fn continued(line: &[u8]) -> Option<&[u8]> {
    line.strip_suffix(b"\\").filter(|_| shlex::bytes::split(line).is_none())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn found(script: &[u8]) -> Vec<(usize, String)> {
        let joined =
            |directive: &Directive| directive.words().unwrap().join("|".as_ref()).display().to_string();
        find(script, b"#PBS").map(|directive| (directive.line, joined(&directive))).collect()
    }

    fn assert_found(script: &str, expected: &[(usize, &str)]) {
        let expected: Vec<_> = expected.iter().map(|(line, words)| (*line, words.to_string())).collect();
        assert_eq!(found(script.as_bytes()), expected);
    }

    #[test]
    fn directives_end_at_the_first_command() {
        let script = "#!/bin/sh\n#PBS\t-N\ta\n\n  # note\n  #PBS -joe ## both\n##PBS -h\n#PBS\n#PBS_O_HOME is set\ntrue\n#PBS -V\n";
        assert_found(script, &[(2, "-N|a"), (5, "-joe"), (7, "")]);
    }

    #[test]
    fn quotes_are_removed_and_nothing_is_expanded() {
        assert_found(
            r#"#PBS -A "a b" -o $HOME/x#1 -v 'A="x,y"' -P a\ b"#,
            &[(1, r#"-A|a b|-o|$HOME/x#1|-v|A="x,y"|-P|a b"#)],
        );
    }

    #[test]
    fn only_a_directive_is_continued() {
        assert_found(
            "#PBS -l mem=1gb,\\\nncpus=2 \\\n#PBS -h\n#PBS -V \\",
            &[(1, "-l|mem=1gb,ncpus=2|-h"), (4, "-V")],
        );
        assert_found(
            "# note \\\n#PBS -h # why \\\n#PBS -V\n# note \\\ntrue\n#PBS -z\n",
            &[(2, "-h"), (3, "-V")],
        );
    }

    #[test]
    fn bytes_that_are_not_utf8_are_kept() {
        let directive = find(b"#PBS -o caf\xe9 # \xff\n", b"#PBS").next().unwrap();
        assert_eq!(directive.words().unwrap()[1].as_encoded_bytes(), b"caf\xe9");
    }

    #[test]
    fn the_prefix_can_be_changed_or_switched_off() {
        let script = b"#PBS -h\n//JOB -V\n";
        assert_eq!(find(script, b"//JOB").collect::<Vec<_>>(), [Directive { line: 2, text: b" -V".into() }]);
        assert_eq!(find(script, b"").count(), 0);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_layout_gives_the_same_words(
            lines in prop::collection::vec(
                ("[ \t]{0,2}", "[ \t]{1,2}", "[a-c #,=$\"é]{0,8}", "( +# [a-c '\\\\]{0,5})? ?", "(\n|# note\\\\\n)?", any::<bool>()),
                0..6,
            ),
        ) {
            let (mut script, mut expected) = (String::new(), Vec::new());
            for (indent, gap, value, comment, filler, is_continued) in lines {
                expected.push((script.lines().count() + 1, format!("-A|{value}")));
                let continuation = if is_continued { "\\\n" } else { "" };
                script += &format!("{indent}#PBS{gap}-A{gap}{continuation}'{value}'{comment}\n{filler}");
            }
            prop_assert_eq!(found(format!("{script}true\n#PBS -h\n").as_bytes()), expected);
        }
    }
}
